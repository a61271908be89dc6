//! Parses the properties of one site file, following its XIncludes and external entities.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use roxmltree::{Document, Node, ParsingOptions};

use super::error::ConfigError;

const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_EXTERNAL_ENTITIES: usize = 64;

pub(super) struct Property {
    pub name: String,
    pub value: String,
    pub is_final: bool,
    pub file: PathBuf,
}

pub(super) fn read(file: &Path) -> Result<Vec<Property>, ConfigError> {
    let mut properties = Vec::new();
    read_into(file, 0, &mut properties)?;
    Ok(properties)
}

fn read_into(file: &Path, depth: usize, properties: &mut Vec<Property>) -> Result<(), ConfigError> {
    if depth > MAX_INCLUDE_DEPTH {
        return Err(ConfigError::file(file, "it includes itself"));
    }
    let bytes = std::fs::read(file).map_err(|cause| ConfigError::file(file, cause))?;
    let text = String::from_utf8_lossy(&bytes);

    // The parser borrows the text of each entity, so the texts are kept in slots that outlive the document.
    let entity_texts = [const { OnceCell::<String>::new() }; MAX_EXTERNAL_ENTITIES];
    let load_entity = |_: Option<&str>, uri: &str| {
        let slot = entity_texts.iter().find(|cell| cell.get().is_none()).ok_or("too many entities")?;
        let text = std::fs::read_to_string(resolve_path(file, uri)).map_err(|cause| format!("{uri}: {cause}"))?;
        Ok(Some(slot.get_or_init(|| text).as_str()))
    };
    let options = ParsingOptions { allow_dtd: true, entity_resolver: Some(&load_entity), ..Default::default() };
    let document = Document::parse_with_options(&text, options).map_err(|cause| ConfigError::file(file, cause))?;
    collect(document.root(), file, depth, properties)
}

fn collect(parent: Node, file: &Path, depth: usize, properties: &mut Vec<Property>) -> Result<(), ConfigError> {
    for node in parent.children() {
        match node.tag_name().name() {
            "configuration" => collect(node, file, depth, properties)?,
            "property" => properties.extend(property(node, file)),
            "include" => {
                let included = resolve_path(file, node.attribute("href").unwrap_or_default());
                match child(node, "fallback") {
                    Some(fallback) if !included.exists() => collect(fallback, file, depth, properties)?,
                    _ => read_into(&included, depth + 1, properties)?,
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Reads a `<property>`, whose fields may be elements or attributes.
fn property(node: Node, file: &Path) -> Option<Property> {
    let field = |name| match child(node, name) {
        Some(element) => Some(element.children().filter(Node::is_text).filter_map(|n| n.text()).collect()),
        None => node.attribute(name).map(str::to_owned),
    };
    Some(Property {
        name: field("name")?.trim().to_owned(),
        // An empty value does not override an earlier one.
        value: field("value").filter(|value| !value.is_empty())?,
        is_final: field("final").is_some_and(|text| text == "true"),
        file: file.to_owned(),
    })
}

fn child<'a, 'input>(node: Node<'a, 'input>, name: &str) -> Option<Node<'a, 'input>> {
    node.children().find(|child| child.tag_name().name() == name)
}

/// Resolves a reference that is written in `file` against that file's directory.
fn resolve_path(file: &Path, reference: &str) -> PathBuf {
    let path = reference.strip_prefix("file:").unwrap_or(reference);
    file.parent().unwrap_or(file).join(path)
}
