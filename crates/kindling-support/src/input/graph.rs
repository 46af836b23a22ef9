//! A graph, from a table of nodes and a table of edges.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};

use super::Source;
use super::invisible::{as_seen, label_in};
use super::table::columns::{self, Row};

const NODE_COLUMNS: [&[&str]; 4] = [
    &["node", "id"],
    &["label", "class", "category"],
    &["split"],
    &["words"],
];
const EDGE_COLUMNS: [&[&str]; 2] = [&["source", "from", "src"], &["target", "to", "dst"]];

/// What a node's label is used for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Split {
    /// Learning.
    Train,
    /// Choosing the best epoch.
    Validation,
    /// The final score.
    Test,
}

/// One row of the table of nodes.
#[derive(Debug, PartialEq)]
pub struct Node {
    /// Its label and what that is used for, unless it is used for nothing.
    pub label: Option<(String, Split)>,
    /// The features that it has.
    pub words: BTreeSet<String>,
}

/// The contents of the two tables.
#[derive(Debug, PartialEq)]
pub struct Tables {
    /// The nodes, in the order of their rows.
    pub nodes: Vec<Node>,
    /// Each edge's source and target, as indices of nodes.
    pub edges: Vec<[usize; 2]>,
}

/// Each node's index and line, by its name.
type Names = HashMap<String, (usize, usize)>;

/// Reads both tables. Every edge must name two of the nodes.
pub fn parse(nodes: &Source, edges: &Source) -> Result<Tables> {
    let mut names = Names::new();
    let read = |row: &Row<4>| read_node(row, &mut names).map_err(|it| nodes.error_at(row.line, it));
    let nodes = columns::read(nodes, NODE_COLUMNS)?
        .iter()
        .map(read)
        .collect::<Result<_>>()?;
    let read = |row: &Row<2>| read_edge(row, &names).map_err(|it| edges.error_at(row.line, it));
    let edges = columns::read(edges, EDGE_COLUMNS)?
        .iter()
        .map(read)
        .collect::<Result<_>>()?;
    Ok(Tables { nodes, edges })
}

fn read_node(row: &Row<4>, names: &mut Names) -> Result<Node> {
    let [name, label, split, words] = &row.fields;
    let (name, label) = (as_seen(name), label_in(label)?);
    ensure!(!name.is_empty(), "the node has no name");
    if let Some((_, line)) = names.insert(name.clone(), (names.len(), row.line)) {
        bail!("the node {name:?} is also on line {line}");
    }
    let split = match as_seen(split).to_lowercase().as_str() {
        "train" | "training" => Some(Split::Train),
        "val" | "valid" | "validation" | "dev" => Some(Split::Validation),
        "test" => Some(Split::Test),
        "none" | "" => None,
        other => bail!("the split is {other:?}, but must be train, val, test or none"),
    };
    ensure!(
        split.is_none() || !label.is_empty(),
        "the label is empty, so the split must be none"
    );
    Ok(Node {
        label: split.map(|split| (label, split)),
        words: words_in(&as_seen(words))?,
    })
}

/// The words may be a list, a tuple or a set as Python prints it, whose brackets and quotes are no
/// part of them.
fn words_in(field: &str) -> Result<BTreeSet<String>> {
    let inside = |(open, close): (char, char)| field.strip_prefix(open)?.strip_suffix(close);
    let list = [('[', ']'), ('(', ')'), ('{', '}')]
        .into_iter()
        .find_map(inside);
    let words = list.unwrap_or(field).split([' ', ',', ';']);
    let words = words.map(|word| word.trim_matches(|c| list.is_some() && "'\"".contains(c)));
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    // Read as names, such vectors would give every node the same two words.
    let is_flag = |word: &&str| {
        word.parse::<f64>()
            .is_ok_and(|flag| flag == 0.0 || flag == 1.0)
    };
    ensure!(
        words.len() <= 2 || !words.iter().all(is_flag),
        "the words are a vector of zeros and ones; list the positions of the ones instead"
    );
    Ok(words.into_iter().map(str::to_owned).collect())
}

fn read_edge(row: &Row<2>, names: &Names) -> Result<[usize; 2]> {
    let index = |end: &str, field: &str| -> Result<usize> {
        let name = as_seen(field);
        match names.get(&name) {
            Some(&(index, _)) => Ok(index),
            None => bail!("the {end} {name:?} is not in the table of nodes"),
        }
    };
    let [source, target] = &row.fields;
    Ok([index("source", source)?, index("target", target)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODES: &str = "node,label,split,words\na,x,train,1 2\nb,,none,\nc,y,test,2\n";
    const EDGES: &str = "source,target\nc,a\na,b\n";

    fn tables(nodes: &str, edges: &str) -> Result<Tables> {
        let nodes = Source::decode("nodes.csv", nodes.as_bytes())?;
        parse(&nodes, &Source::decode("edges.csv", edges.as_bytes())?)
    }

    #[test]
    fn tables_read_the_same_however_they_were_saved() {
        let clean = tables(NODES, EDGES).unwrap();
        assert_eq!(clean.edges, [[2, 0], [0, 1]]);
        assert_eq!(clean.nodes[2].label, Some(("y".into(), Split::Test)));
        let nodes = "\u{feff}Papers\r\n\r\nSplit;ID;Words;Class;\r\nTRAIN; a ;\"2, 1\";x;\r\n\
                     ;;;;\r\n;b;;;\r\n# checked\r\nTest;c;2;y;\r\n";
        let edges = "| to | from |\n|---|---|\n| a | c |\n| to | from |\n| b | a |\n";
        assert_eq!(tables(nodes, edges).unwrap(), clean);
        let lists = "node,label,split,words\na,x,train,\"['1', '2']\"\nb,,none,[]\nc,y,test,[2]\n";
        for [open, close] in [["[", "]"], ["(", ")"], ["{", "}"]] {
            let lists = lists.replace('[', open).replace(']', close);
            assert_eq!(tables(&lists, EDGES).unwrap(), clean);
        }
    }

    #[test]
    fn faults_are_refused_with_their_lines() {
        for (more_nodes, more_edges, place, cause) in [
            ("", "\na,d", "edges.csv:5", "the target \"d\" is not in"),
            ("", "a,b,c", "edges.csv:4", "expected 2 fields, found 3"),
            ("", "# a,b", "edges.csv:4", "a comment or a row"),
            ("", "target,source", "edges.csv:4", "another order"),
            ("b,x,none,", "", "nodes.csv:5", "also on line 3"),
            ("d,x,trian,", "", "nodes.csv:5", "\"trian\""),
            ("d,,test,1", "", "nodes.csv:5", "the label is empty"),
            (
                "d,x,test,0 1 0",
                "",
                "nodes.csv:5",
                "a vector of zeros and ones",
            ),
            (
                "d,x,test,[1. 0. 0.]",
                "",
                "nodes.csv:5",
                "a vector of zeros and ones",
            ),
            ("x,test,1", "", "nodes.csv:5", "expected 4 fields, found 3"),
        ] {
            let read = tables(&[NODES, more_nodes].concat(), &[EDGES, more_edges].concat());
            let message = format!("{:#}", read.unwrap_err());
            assert!(
                message.contains(place) && message.contains(cause),
                "{message}"
            );
        }
    }
}
