//! From what a user types to one statement that only reads.

use std::collections::HashMap;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::{DFSchema, TableReference};
use datafusion::sql::sqlparser::ast::Statement;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::{Error, tables};

const MAX_LEN: usize = 1024 * 1024;
const MAX_TOKENS: usize = 10_000;

pub(crate) enum Request {
    Tables,
    Describe(String),
    Query { statement: Box<Statement>, spellings: Spellings },
}

/// Names are in lower case inside, and get their letter case back in the answer.
#[derive(Default)]
pub(crate) struct Spellings {
    aliases: HashMap<String, String>,
}

/// The first whole statement of `text` and the rest. A command such as `!tables` ends with its
/// line, and any other statement with a semicolon.
pub fn split_statement(text: &str) -> Option<(&str, &str)> {
    let mut text = text.trim_start();
    while let Some((_, rest)) = text.strip_prefix("--").and_then(|comment| comment.split_once('\n')) {
        text = rest.trim_start();
    }
    if text.starts_with('!') {
        return text.split_once('\n');
    }
    let ends_statement = |end: &usize| {
        let tokens = Tokenizer::new(&GenericDialect, &text[..=*end]).tokenize();
        tokens.is_ok_and(|tokens| tokens.last() == Some(&Token::SemiColon))
    };
    text.match_indices(';').map(|(end, _)| end).find(ends_statement).map(|end| text.split_at(end + 1))
}

/// Whether `text` has only space, comments and semicolons.
pub fn is_blank(text: &str) -> bool {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize();
    tokens.is_ok_and(|tokens| tokens.iter().all(|token| matches!(token, Token::Whitespace(_) | Token::SemiColon)))
}

pub(crate) fn parse(text: &str) -> Result<Request, Error> {
    let refuse = |message: &str| Err(Error::Query(message.to_owned()));
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.len() > MAX_LEN {
        return refuse("the query is longer than 1 MiB");
    }
    if let Some(command) = text.strip_prefix('!') {
        return match command.trim_end_matches(';').to_lowercase().split_whitespace().collect::<Vec<_>>()[..] {
            ["tables" | "table"] => Ok(Request::Tables),
            ["describe" | "desc" | "columns", table] => Ok(Request::Describe(table.trim_matches('"').to_owned())),
            _ => refuse("the commands are !tables, !describe TABLE and, at the prompt, !quit"),
        };
    }
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| Error::Query(error.to_string()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    if tokens.len() > MAX_TOKENS {
        return refuse("the query has more than 10,000 words and signs");
    }
    let spellings = Spellings::fold_case(&mut tokens);
    let statements = Parser::new(&GenericDialect).with_tokens_with_locations(tokens).parse_statements();
    let mut statements =
        statements.map_err(|error| Error::Query(error.to_string().replace("sql parser error: ", "")))?;
    match (statements.pop(), statements.is_empty()) {
        (None, _) => refuse("the query is empty"),
        (_, false) => refuse("give one query at a time"),
        (Some(Statement::ShowTables { .. }), _) => Ok(Request::Tables),
        (Some(Statement::ExplainTable { table_name, .. }), _) => {
            Ok(Request::Describe(table_name.to_string().trim_matches('"').to_lowercase()))
        }
        (Some(statement), _) if only_reads(&statement) => Ok(Request::Query { statement: statement.into(), spellings }),
        _ => refuse("SQL is read-only here: only SELECT and EXPLAIN are run"),
    }
}

fn only_reads(statement: &Statement) -> bool {
    match statement {
        Statement::Explain { statement, .. } => only_reads(statement),
        other => matches!(other, Statement::Query(_)),
    }
}

impl Spellings {
    /// Quoted names too, since Phoenix's tools quote every name in upper case.
    fn fold_case(tokens: &mut [TokenWithSpan]) -> Self {
        let (mut spellings, mut follows_as) = (Self::default(), false);
        for token in tokens {
            let Token::Word(word) = &mut token.token else {
                follows_as = false;
                continue;
            };
            let lower = word.value.to_lowercase();
            if std::mem::replace(&mut follows_as, word.keyword == Keyword::AS) {
                spellings.aliases.insert(lower.clone(), word.value.clone());
            }
            word.value = lower;
        }
        spellings
    }

    /// An alias as it was written, and a column as its table has it. Equal ones get their tables' names.
    pub fn headings(&self, schema: &DFSchema) -> Vec<String> {
        let heading = |(table, field): (Option<&TableReference>, &FieldRef)| {
            let name = field.name();
            let spelt = self.aliases.get(name).cloned().unwrap_or_else(|| tables::spelling(name));
            let is_shared = schema.fields().iter().filter(|other| other.name() == name).count() > 1;
            table.filter(|_| is_shared).map_or_else(|| spelt.clone(), |table| format!("{table}.{spelt}"))
        };
        schema.iter().map(heading).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::split_statement;

    #[test]
    fn a_statement_ends_at_a_semicolon_outside_quotes_and_comments() {
        for (text, expected) in [
            ("select 1; select 2;\n", Some(("select 1;", " select 2;\n"))),
            ("select ';é', \"a;\" -- b;\n /* ; */ ;x", Some(("select ';é', \"a;\" -- b;\n /* ; */ ;", "x"))),
            ("select 'open;\n", None),
            ("-- list;\n !tables\r\nselect", Some(("!tables\r", "select"))),
        ] {
            assert_eq!(split_statement(text), expected);
        }
    }
}
