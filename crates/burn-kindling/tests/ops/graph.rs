use burn::tensor::{Device, Int, Tensor, TensorData};
use burn_kindling::*;
use cubecl::future::block_on;

use crate::harness::*;

fn graph(edges: &[[usize; 2]], nodes: usize, device: &Device) -> Graph {
    let [sources, targets] = [0, 1].map(|end| Vec::from_iter(edges.iter().map(|edge| edge[end])));
    Graph::from_edges(&sources, &targets, nodes, device).unwrap()
}

#[test]
fn only_a_node_with_no_edge_gets_zero() {
    for setting in in_f32() {
        let path = graph(&[[0, 1], [1, 2]], 3, &setting.device);
        setting.gives(
            &column(&[-5.0, -INF, 7.0]),
            |x| aggregate(x, &path, Pooling::Max),
            &column(&[0.0, -5.0, -INF]),
            &column(&[1.0, 1.0, 0.0]),
        );
        let (apart, zeros) = (graph(&[], 2, &setting.device), column(&[0.0, 0.0]));
        let means = |x| aggregate(x, &apart, Pooling::Mean);
        setting.gives(&column(&[1.0, 2.0]), means, &zeros, &zeros);
    }
}

#[test]
fn the_earliest_edge_or_row_takes_a_ties_gradient() {
    for setting in in_f32() {
        let (x, y) = (column(&[2.0, 2.0, 2.0]), column(&[0.0, 2.0]));
        let ids = Ids::from_slice(&[1, 1, 1], 2, &setting.device).unwrap();
        let pool = |x| scatter_pool(x, &ids, Pooling::Max);
        setting.gives(&x, pool, &y, &column(&[1.0, 0.0, 0.0]));

        // The earliest edge comes from the last node, and is repeated.
        let star = graph(&[[2, 1], [0, 1], [2, 1]], 3, &setting.device);
        let (y, of_x) = (column(&[0.0, 2.0, 0.0]), column(&[0.0, 0.0, 1.0]));
        setting.gives(&x, |x| aggregate(x, &star, Pooling::Max), &y, &of_x);
    }
}

#[test]
fn a_softmax_is_over_each_targets_edges_in_the_callers_order() {
    for setting in in_f32() {
        let graph = graph(&[[0, 1], [0, 2], [2, 1], [0, 2]], 3, &setting.device);
        let softmax = |[scores]: [Tensor<2>; 1]| edge_softmax(scores, &graph);
        let grad = column(&[16.0, 4.0, 0.0, 0.0]);
        setting.expect(
            [&column(&[0.0, 200.0, 3f64.ln(), 200.0])],
            softmax,
            &column(&[0.25, 0.5, 0.75, 0.5]),
            &grad,
            [&column(&[3.0, 1.0, -3.0, -1.0])],
        );

        let masked = column(&[-INF, -INF, 1.0, -INF]);
        let shares = column(&[0.0, 0.0, 1.0, 0.0]);
        setting.expect([&masked], softmax, &shares, &grad, [&column(&[0.0; 4])]);

        let spoilt = download(softmax([setting.tensor(&column(&[NAN, 1.0, 1.0, 1.0]))]));
        let expected = column(&[NAN, 0.5, NAN, 0.5]);
        assert_close(&spoilt, &expected, setting.dtype, "a NaN");
    }
}

#[test]
fn a_gradient_that_all_edges_share_does_not_reach_the_scores() {
    for setting in in_all_floats() {
        let device = setting.device.clone().autodiff();
        let graph = graph(&[[0, 0]; 3], 1, &device);
        // No type holds these shares exactly.
        let scores = Tensor::<2>::zeros([3, 1], (&device, setting.dtype)).require_grad();
        let grads = (edge_softmax(scores.clone(), &graph) * 256).backward();
        let found = download(scores.grad(&grads).unwrap());
        assert_within(&found, &column(&[0.0; 3]), 0.0, 1e-4, "gradient");
    }
}

#[test]
fn joined_graphs_keep_apart_and_pool_by_their_segments() {
    for setting in in_f32() {
        let graphs = [
            (vec![0], vec![1], 2),
            (vec![], vec![], 0),
            (vec![0, 2], vec![1, 1], 3),
        ];
        let (joined, nodes) = Graph::join(graphs, &setting.device).unwrap();
        let x = setting.tensor(&column(&[1.0, 2.0, 4.0, 8.0, 16.0]));
        let pooled = segment_sum(aggregate(x, &joined, Pooling::Sum), &nodes);
        assert_exact(&download(pooled), &column(&[1.0, 0.0, 20.0]), "sums");
    }
}

#[test]
fn an_id_out_of_range_is_named_with_its_place() {
    let device = &device();
    let message = |sources: &[usize], targets: &[usize], nodes| {
        let error = Graph::from_edges(sources, targets, nodes, device).unwrap_err();
        error.to_string()
    };
    let first = "the target of edge 1 is 3, which is out of range for 3 nodes";
    assert_eq!(message(&[0, 1, 9], &[1, 3, 0], 3), first);
    assert!(message(&[0], &[0], 0).contains("source of edge 0 is 0"));
    assert!(message(&[0, 1], &[0], 3).contains("2 sources and 1 targets"));
    assert!(message(&[], &[], usize::MAX).contains("too large: the limit"));

    let join = |second| Graph::join([([0], [1], 2), second], device).unwrap_err();
    // Node 2 would exist in the joined graph.
    let second = "in graph 1, the source of edge 0 is 2, which is out of range for 2 nodes";
    assert_eq!(join(([2], [0], 2)).to_string(), second);
    assert!(matches!(
        join(([0], [0], usize::MAX)),
        GraphError::TooLarge { .. }
    ));
}

#[test]
fn unchecked_ids_cannot_stray_and_are_found_by_the_check() {
    for setting in in_f32() {
        let ids = |ids: [i32; 3]| {
            let tensor = Tensor::<1, Int>::from_data(TensorData::from(ids), &setting.device);
            Ids::from_tensor_on_device(tensor, 2).unwrap()
        };
        let graph = Graph::from_ids(&ids([0, 1, 1]), &ids([0, i32::MAX, -7])).unwrap();
        let sums = aggregate(setting.tensor(&column(&[1.0, 2.0])), &graph, Pooling::Sum);
        assert_exact(&download(sums), &column(&[3.0, 2.0]), "the nearest nodes");
        let message = graph.check().unwrap_err().to_string();
        assert!(
            message.contains("target of edge 1 is 2147483647"),
            "{message}"
        );
        assert_eq!(block_on(graph.check_async()), graph.check());
    }
}

#[test]
fn a_graph_moves_between_devices() {
    for (from, to) in [(Device::flex(), device()), (device(), Device::flex())] {
        let moved = graph(&[[0, 1], [1, 1]], 2, &from).to_device(&to);
        let sums = aggregate(
            Tensor::from_floats([[1.0], [2.0]], &to),
            &moved,
            Pooling::Sum,
        );
        assert_exact(&download(sums), &column(&[0.0, 3.0]), "the sums");
    }
}

#[test]
fn the_graph_of_an_earlier_batch_is_refused() {
    let device = &device();
    for refilled in 0..2 {
        let mut ends = [(); 2].map(|()| Ids::with_capacity(2, 3, device).unwrap());
        let graph = Graph::from_ids(&ends[0], &ends[1]).unwrap();
        ends[refilled].refill(&[1, 2]).unwrap();
        assert_refused(
            || aggregate(Tensor::ones([3, 1], device), &graph, Pooling::Sum),
            &["aggregate", "refilled since it was made"],
        );
    }
}

#[test]
fn tensors_must_fit_the_graph() {
    let device = &device();
    let ids = |ids: &[usize], limit| Ids::from_slice(ids, limit, device).unwrap();
    let graph = &Graph::from_ids(&ids(&[0, 1, 1, 0], 2), &ids(&[2, 0, 1, 1], 3)).unwrap();
    let rows = |count| Tensor::<2>::ones([count, 2], device);
    let heads = |count| Tensor::<3>::ones([count, 2, 5], device);
    assert_refused(
        || aggregate(rows(3), graph, Pooling::Sum),
        &["aggregate", "`x` has 3 rows", "2 source nodes"],
    );
    assert_refused(
        || weighted_aggregate(heads(2), rows(3), graph),
        &["weighted_aggregate", "`weights`", "[3, 2]", "[4, 2]"],
    );
    assert_refused(
        || edge_softmax(rows(3), graph),
        &["edge_softmax", "`scores` has 3 rows", "4 edges"],
    );
    assert_refused(
        || edge_dot(heads(2), heads(2), graph),
        &["edge_dot", "`target`", "[3, 2, 5]"],
    );
    assert_refused(
        || scatter_pool(rows(3), graph.targets(), Pooling::Sum),
        &["scatter_pool", "3 rows", "4 ids"],
    );
    let vast = Tensor::<2>::ones([1, 1], device).expand([4, 1 << 30]);
    assert_refused(
        || scatter_pool(vast, &ids(&[0; 4], 1 << 30), Pooling::Sum),
        &["scatter_pool", "too large"],
    );
}
