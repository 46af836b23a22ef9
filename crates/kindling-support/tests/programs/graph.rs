//! The example `graph`.

use super::Folder;

const GRAPH: &str = "graph --nodes nodes.csv --edges edges.csv --device flex --epochs 60";

/// The test nodes have the same words, so only their neighbours can tell them apart.
fn two_communities() -> Folder {
    let folder = Folder::new();
    folder.write(
        "nodes.csv",
        "node,label,split,words\nann,art,train,paint\nbo,art,train,paint\ncy,art,test,paper\n\
         di,law,train,court\ned,law,train,court\nflo,law,test,paper\n",
    );
    folder.write(
        "edges.csv",
        "source,target\ncy,ann\ncy,bo\nflo,di\nflo,ed\n",
    );
    folder
}

#[test]
fn graph_classifies_nodes_by_their_neighbours() {
    let folder = two_communities();
    for model in ["gcn", "gat"] {
        assert_eq!(
            folder.accuracy_of(&format!("{GRAPH} --model {model}")),
            100.0
        );
    }
    // No edge goes to a test node, so both get the same class.
    assert_eq!(folder.accuracy_of(&format!("{GRAPH} --directed")), 50.0);
}

#[test]
fn graph_refuses_an_edge_to_an_unknown_node_with_its_line() {
    let folder = two_communities();
    folder.write("edges.csv", "source,target\ncy,ann\ncy,bob\n");
    folder.assert_refuses(
        GRAPH,
        "edges.csv:3: the target \"bob\" is not in the table of nodes",
    );
}
