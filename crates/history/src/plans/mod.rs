//! A SQL execution's plan as Spark's page draws it, with the values of its metrics.

mod values;

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Application, SqlExecution};

const CODEGEN: &str = "WholeStageCodegen";
/// Each level is scanned once for each above it.
const MAX_SCANNED_LEN: usize = 4_000_000_000;

/// Nodes are numbered from the root down.
#[derive(Default)]
pub struct PlanGraph {
    /// By number.
    pub nodes: Vec<PlanNode>,
    /// From a child to its parent.
    pub edges: Vec<(usize, usize)>,
}

/// An operator, or a group of them that was compiled together.
#[derive(Default)]
pub struct PlanNode {
    /// Such as `HashAggregate`.
    pub name: String,
    /// With its arguments.
    pub description: String,
    /// How many operators are above it.
    pub depth: usize,
    /// The number of its group.
    pub codegen: Option<u64>,
    /// Names and values, for those that have one.
    pub metrics: Vec<(String, String)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Logged<'a> {
    node_name: String,
    simple_string: String,
    #[serde(borrow)]
    children: Vec<&'a RawValue>,
    metrics: Vec<Metric>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metric {
    name: String,
    accumulator_id: u64,
    #[serde(rename = "metricType")]
    kind: String,
}

/// The tree in one list, so that nothing recurses. Children come after their parents.
struct Tree<'a> {
    operators: Vec<Logged<'a>>,
    first_children: Vec<usize>,
    /// Equal for subtrees that Spark takes for the same.
    hashes: Vec<u64>,
}

impl PlanGraph {
    /// Of the execution's last plan. One that cannot be read has a single node, which says so.
    pub fn of(application: &Application, execution: &SqlExecution) -> Self {
        let tree = match Tree::parse(&execution.plan_json) {
            Ok(tree) => tree,
            Err(cause) => {
                return Self {
                    nodes: vec![PlanNode { name: format!("This plan {cause}"), ..PlanNode::default() }],
                    edges: Vec::new(),
                };
            }
        };
        let (mut graph, sources) = tree.graph();
        let metrics = || sources.iter().flat_map(|source| &tree.operators[*source].metrics);
        let values = values::of(
            application,
            execution,
            metrics().map(|metric| (metric.accumulator_id, &*metric.kind)).collect(),
        );
        for (node, source) in graph.nodes.iter_mut().zip(&sources) {
            let valued =
                |metric: &Metric| Some((metric.name.trim().to_owned(), values.get(&metric.accumulator_id)?.clone()));
            node.metrics = tree.operators[*source].metrics.iter().filter_map(valued).collect();
        }
        graph
    }
}

impl<'a> Tree<'a> {
    fn parse(json: &'a str) -> Result<Self, &'static str> {
        let (mut texts, mut operators, mut first_children, mut scanned) = (vec![json], Vec::new(), Vec::new(), 0);
        while let Some(text) = texts.get(operators.len()) {
            scanned += text.len();
            if scanned > MAX_SCANNED_LEN {
                return Err("is too large and deep to draw");
            }
            let operator: Logged = serde_json::from_str(text).map_err(|_| "is not one that Spark writes")?;
            first_children.push(texts.len());
            texts.extend(operator.children.iter().map(|child| child.get()));
            operators.push(operator);
        }
        let (mut hashes, hasher) = (vec![0; operators.len()], RandomState::new());
        for (at, operator) in operators.iter().enumerate().rev() {
            let children = &hashes[first_children[at]..][..operator.children.len()];
            hashes[at] = hasher.hash_one((&operator.node_name, &operator.simple_string, children));
        }
        Ok(Self { operators, first_children, hashes })
    }

    /// With the operator of each node. Wrappers get no node, and an exchange that is reused gets one only.
    fn graph(&self) -> (PlanGraph, Vec<usize>) {
        let (mut graph, mut sources) = (PlanGraph::default(), Vec::new());
        let (mut exchanges, mut edges) = (HashMap::new(), HashSet::new());
        // An operator, the node above it, and the group that it is in.
        let mut stack: Vec<(usize, Option<usize>, Option<u64>)> = vec![(0, None, None)];
        while let Some((at, parent, codegen)) = stack.pop() {
            let (operator, first) = (&self.operators[at], self.first_children[at]);
            let (name, child) = (&*operator.node_name, (!operator.children.is_empty()).then_some(first));
            let known = |at: Option<usize>| exchanges.get(&self.hashes[at?]).copied().zip(parent);
            match (name, known(child), known(Some(at))) {
                ("BroadcastQueryStage" | "ShuffleQueryStage" | "ReusedExchange", Some(edge), _) => {
                    graph.edges.push(edge);
                }
                ("Subquery", _, Some(edge)) => graph.edges.extend(edges.insert(edge).then_some(edge)),
                (
                    "InputAdapter"
                    | "BroadcastQueryStage"
                    | "ShuffleQueryStage"
                    | "TableCacheQueryStage"
                    | "ResultQueryStage",
                    ..,
                ) => {
                    stack.extend(child.map(|child| (child, parent, None)));
                }
                ("ReusedSubquery", ..) => stack.extend(child.map(|child| (child, parent, codegen))),
                _ => {
                    let (id, is_group) = (graph.nodes.len(), name.starts_with(CODEGEN));
                    let (codegen, depth) = (
                        codegen.filter(|_| !is_group && name != "Subquery"),
                        parent.map_or(0, |parent| graph.nodes[parent].depth + 1),
                    );
                    graph.nodes.push(PlanNode {
                        name: name.trim().to_owned(),
                        description: operator.simple_string.clone(),
                        depth,
                        codegen,
                        metrics: Vec::new(),
                    });
                    sources.push(at);
                    if is_group {
                        let number = name.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().ok();
                        stack.extend(child.map(|child| (child, parent, number)));
                        continue;
                    }
                    if name.contains("Exchange") || name == "Subquery" {
                        exchanges.insert(self.hashes[at], id);
                    }
                    graph.edges.extend(parent.map(|parent| (id, parent)));
                    edges.extend(parent.map(|parent| (id, parent)));
                    stack
                        .extend((first..first + operator.children.len()).rev().map(|child| (child, Some(id), codegen)));
                }
            }
        }
        (graph, sources)
    }
}
