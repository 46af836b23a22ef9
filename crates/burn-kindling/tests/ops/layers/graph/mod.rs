//! The graph layers, and the mixture of experts. Conformance compares them with PyTorch's.

mod experts;
mod fixture;

use burn::config::Config;
use burn::module::{Module, Param};
use burn::optim::GradientsParams;
use burn::tensor::{DType, Device, Tensor};
use burn_kindling::nn::*;
use burn_kindling::{CaptureStatus, FusedAdamWConfig, Graph, Ids, TrainingStep};
use kindling_catalogue::Tier;

use super::gradients;
use super::saving::scrambled;
use crate::harness::*;

const NODES: usize = 6;
const WIDTH: usize = 8;
/// Node 2 has two loops, 0 -> 1 is repeated, and no edge goes to node 5.
const SOURCES: [usize; 9] = [0, 0, 2, 2, 3, 1, 5, 3, 0];
const TARGETS: [usize; 9] = [1, 1, 2, 2, 1, 2, 0, 4, 3];

#[derive(Config, Debug)]
struct NetworkConfig {
    gcn: GcnConvConfig,
    sage: SageConvConfig,
    gat: GatConvConfig,
    experts: MixtureOfExpertsConfig,
}

#[derive(Module, Debug)]
struct Network {
    gcn: GcnConv,
    sage: SageConv,
    gat: GatConv,
    experts: MixtureOfExperts,
}

impl NetworkConfig {
    fn small() -> Self {
        Self {
            gcn: GcnConvConfig::new(WIDTH, WIDTH),
            sage: SageConvConfig::new(WIDTH, WIDTH).with_pooling(Pooling::Sum),
            gat: GatConvConfig::new(WIDTH, WIDTH / 2)
                .with_heads(2)
                .with_negative_slope(0.3),
            experts: MixtureOfExpertsConfig::new(WIDTH, WIDTH, 4),
        }
    }

    fn init(&self, device: &Device) -> Network {
        Network {
            gcn: self.gcn.init(device),
            sage: self.sage.init(device),
            gat: self.gat.init(device),
            experts: self.experts.init(device),
        }
    }
}

impl Network {
    /// The layers run side by side, so that a failure shows which one changed.
    fn outputs(&self, x: Tensor<2>, graph: &Graph) -> [Tensor<2>; 4] {
        [
            self.gcn.forward(x.clone(), graph),
            self.sage.forward(x.clone(), graph),
            self.gat.forward(x.clone(), graph),
            self.experts.forward(x),
        ]
    }

    fn losses(&self, graph: &Graph, x: Tensor<2>) -> Tensor<1> {
        let squares = self.outputs(x, graph).map(|y| y.square());
        Tensor::cat(squares.into(), 0).flatten(0, 1)
    }
}

fn graph(device: &Device) -> Graph {
    Graph::from_edges(&SOURCES, &TARGETS, NODES, device).unwrap()
}

fn rows(device: &Device) -> Tensor<2> {
    upload(&random(&[NODES, WIDTH], 1), DType::F32, device)
}

#[test]
fn each_node_has_one_loop_whatever_the_graph_gives_it() {
    let device = &Device::flex();
    let mut gcn = GcnConvConfig::new(1, 1).init(device);
    let mut gat = GatConvConfig::new(1, 1).init(device);
    gcn.lin.weight = Param::from_tensor(Tensor::ones([1, 1], device));
    gat.lin.weight = gcn.lin.weight.clone();
    gat.att_src = Param::from_tensor(Tensor::zeros([1, 1, 1], device));

    // Three edges go from node 0 to node 1, which has two loops. So the degrees are 1 and 4.
    let graph = Graph::from_edges(&[0, 1, 0, 1, 0], &[1; 5], 2, device).unwrap();
    let x = || Tensor::<2>::from_floats([[2.0], [8.0]], device);
    let check = |y, expected: [f64; 2]| {
        assert_close(&download(y), &column(&expected), DType::F32, "the rows");
    };
    check(gcn.forward(x(), &graph), [2.0, 3.0 * 2.0 / 2.0 + 8.0 / 4.0]);
    check(gat.forward(x(), &graph), [2.0, (3.0 * 2.0 + 8.0) / 4.0]);
}

#[test]
fn graphs_may_lack_edges_or_nodes() {
    let device = &Device::flex();
    for (nodes, self_loops) in [(0, true), (3, true), (3, false)] {
        let mut config = NetworkConfig::small();
        (config.gcn.self_loops, config.gat.self_loops) = (self_loops, self_loops);
        let graph = Graph::from_edges(&[], &[], nodes, device).unwrap();
        let x = Tensor::ones([nodes, WIDTH], device);
        let outputs = config.init(device).outputs(x, &graph).map(download);
        for (y, hears_itself) in outputs.iter().zip([self_loops, true, self_loops, true]) {
            assert_eq!(y.shape, [nodes, WIDTH]);
            assert!(y.data.iter().all(|value| value.is_finite()));
            assert_eq!(y.largest_magnitude() > 0.0, hears_itself && nodes > 0);
        }
    }
}

#[test]
fn a_batch_of_no_nodes_can_be_trained_on() {
    for device in devices().into_iter().map(Device::autodiff) {
        let mut config = NetworkConfig::small();
        config.gat.concat = false;
        let network = config.init(&device);
        let graph = Graph::from_edges(&[], &[], 0, &device).unwrap();
        let outputs = network.outputs(Tensor::ones([0, WIDTH], &device), &graph);
        let firsts = [
            &network.gcn.lin,
            &network.sage.lin_l,
            &network.gat.lin,
            &network.experts.router,
        ];
        for (y, first) in outputs.into_iter().zip(firsts) {
            let grad = first.weight.val().grad(&y.backward());
            assert_eq!(download(grad.unwrap()).largest_magnitude(), 0.0);
        }
    }
}

/// The larger graph has enough rows that the experts' sorts take radix passes.
#[test]
fn kernels_give_the_gradients_that_flex_does() {
    if cube_device_for("each graph layer's gradient").is_none() {
        return;
    }
    let run = |nodes: usize, device: Device| {
        let ends = |seed| {
            let draws = random(&[4 * nodes], seed).data.into_iter();
            Vec::from_iter(
                draws
                    .enumerate()
                    .map(|(edge, draw)| (edge as f64 * draw.abs() / 16.0) as usize % nodes),
            )
        };
        let graph = Graph::from_edges(&ends(1), &ends(2), nodes, &device).unwrap();
        let network = scrambled(NetworkConfig::small().init(&device));
        let x = random(&[nodes, WIDTH], 3).map(|value| value / 4.0);
        let losses = network.losses(&graph, upload(&x, DType::F32, &device));
        gradients(&network, losses.backward())
    };
    let large = runs(Tier::Gpu, &device()).then_some(3000);
    for nodes in [NODES].into_iter().chain(large) {
        let expected = run(nodes, Device::flex().autodiff());
        let found = run(nodes, device().autodiff().gradient_checkpointing());
        for (number, (found, expected)) in found.iter().zip(&expected).enumerate() {
            // Matmuls may round through TF32.
            let allowed = 1e-2 * expected.largest_magnitude();
            let context = format!("parameter {number}, on {nodes} nodes");
            assert_within(found, expected, 0.0, allowed, &context);
        }
    }
}

#[test]
fn f32_layers_take_half_rows() {
    let device = &Device::flex().autodiff();
    let (network, graph) = (
        scrambled(NetworkConfig::small().init(device)),
        graph(device),
    );
    let expected = network.outputs(rows(device), &graph);
    let found = network.outputs(rows(device).cast(DType::F16), &graph);
    for (found, expected) in found.into_iter().zip(expected.map(download)) {
        assert_eq!(found.dtype(), DType::F16);
        let allowed = 1e-2 * expected.largest_magnitude();
        assert_within(&download(found), &expected, 0.0, allowed, "halves");
    }
    let grads = network
        .losses(&graph, (rows(device) / 4).cast(DType::F16))
        .backward();
    for weight in [&network.gat.att_src, &network.experts.down] {
        assert_eq!(weight.val().grad(&grads).unwrap().dtype(), DType::F32);
    }
}

/// A step is captured only if nothing in it is read back or uploaded.
#[test]
fn a_captured_step_builds_its_graph_and_trains_as_flex_does() {
    const RATE: f64 = 0.01;
    alone(|| {
        let (device, flex) = (device(), Device::flex());
        let built = |on: &Device| scrambled(NetworkConfig::small().init(&on.clone().autodiff()));
        let (network, mut plain, config) = (built(&device), built(&flex), FusedAdamWConfig::new());
        let (optimizer, mut plain_optimizer) = (config.init_multi_tensor(&network), config.init());
        let ends = || Ids::with_capacity(SOURCES.len(), NODES, &device).unwrap();
        let x = rows(&device);
        let mut step = TrainingStep::new(
            network,
            optimizer,
            (ends(), ends()),
            move |network, (sources, targets)| {
                network.losses(&Graph::from_ids(sources, targets).unwrap(), x.clone())
            },
        );
        for turn in 0..6 {
            let targets = TARGETS.map(|target| (target + turn) % NODES);
            let found = step.run(RATE, (&SOURCES[..], &targets[..])).unwrap();
            let graph = Graph::from_edges(&SOURCES, &targets, NODES, &flex).unwrap();
            let losses = plain.losses(&graph, rows(&flex));
            let grads = GradientsParams::from_grads(losses.backward(), &plain);
            plain = plain_optimizer.step(RATE, plain, grads);
            let (found, expected) = (download(found), download(losses));
            let allowed = 1e-2 * expected.largest_magnitude();
            assert_within(&found, &expected, 0.0, allowed, &format!("step {turn}"));
        }
        let has_graphs = !matches!(cube_device(), None | Some(cubecl::Device::Cpu(_)));
        let status = step.status();
        assert_eq!(*status == CaptureStatus::Captured, has_graphs, "{status}");
    });
}

#[test]
fn a_layer_refuses_under_its_own_name() {
    let device = &device();
    let (network, graph) = (NetworkConfig::small().init(device), &graph(device));
    let x = |rows, width| Tensor::<2>::ones([rows, width], device);
    let few = Ids::from_slice(&[0; 9], 2, device).unwrap();
    let bipartite = &Graph::from_ids(graph.sources(), &few).unwrap();
    assert_refused(
        || network.gcn.forward(x(5, WIDTH), graph),
        &["GcnConv", "5 rows", "6 source nodes"],
    );
    assert_refused(
        || network.gat.forward(x(NODES, WIDTH), bipartite),
        &["GatConv", "2 target nodes"],
    );
    assert_refused(
        || network.gat.forward_projected(x(NODES, 3), graph),
        &["GatConv", "width 3"],
    );
    assert_refused(
        || {
            network
                .sage
                .forward_bipartite(x(NODES, WIDTH), x(3, WIDTH), bipartite)
        },
        &["SageConv", "`targets` has 3 rows"],
    );
    assert_refused(
        || network.experts.forward(x(2, 3)),
        &["MixtureOfExperts", "width 3"],
    );
    assert_refused(
        || MixtureOfExpertsConfig::new(4, 4, 1).init(device),
        &["MixtureOfExperts", "`chosen` is 2", "(1)"],
    );
    assert_refused(
        || GatConvConfig::new(4, 4).with_heads(0).init(device),
        &["GatConv", "`heads` (0)"],
    );
}
