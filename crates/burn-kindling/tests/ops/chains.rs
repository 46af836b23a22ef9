//! Our ops between stock views and stock element-wise ops, which Fusion merges and runs in place.
//!
//! Fusion can misread a stock view of a stock result that it overwrites (`docs/backends.md`), which
//! no op of ours can prevent. So in these chains a stock element-wise op reads only what our ops
//! made, in any permutation, or a tensor that is still held.

use burn::tensor::{DType, Device, Tensor, activation};
use burn_kindling as kindling;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::harness::*;

#[derive(Clone, Copy, Debug)]
enum Op {
    Cumsum(usize),
    Cumprod(usize),
    Mish,
    Affine,
    Square,
    ScaleBias(usize),
    Maxout,
}

#[derive(Clone, Copy, PartialEq)]
enum Library {
    Kindling,
    Burn,
}

impl Op {
    fn apply(self, x: Tensor<3>, library: Library) -> Tensor<3> {
        let channels = |dim: usize| {
            let values = random(&[x.dims()[dim]], 3).map(|value| value / 4.0);
            upload::<1, _>(&values, DType::F32, &x.device())
        };
        match (self, library) {
            (Self::Cumsum(dim), Library::Kindling) => kindling::cumsum(x, dim),
            (Self::Cumsum(dim), Library::Burn) => x.cumsum(dim),
            (Self::Cumprod(dim), Library::Kindling) => kindling::cumprod(x, dim),
            (Self::Cumprod(dim), Library::Burn) => x.cumprod(dim),
            (Self::Mish, Library::Kindling) => kindling::mish(x),
            (Self::Mish, Library::Burn) => activation::mish(x),
            (Self::Affine, Library::Kindling) => kindling::affine(x, 0.5, 0.25),
            (Self::Affine, Library::Burn) => x * 0.5 + 0.25,
            (Self::Square, Library::Kindling) => {
                kindling::pairwise(x.clone(), x, kindling::BinaryOp::Mul)
            }
            (Self::Square, Library::Burn) => x.clone() * x,
            (Self::ScaleBias(dim), Library::Kindling) => {
                let factors = channels(dim);
                kindling::scale_bias(x, factors.clone(), factors, dim)
            }
            (Self::ScaleBias(dim), Library::Burn) => {
                let factors = channels(dim).unsqueeze::<3>().swap_dims(dim, 2);
                x * factors.clone() + factors
            }
            (Self::Maxout, Library::Kindling) => {
                let pieces = x.dims()[2];
                kindling::maxout(x, pieces)
            }
            (Self::Maxout, Library::Burn) => x.max_dim(2),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Link {
    Op(Op),
    Permute([usize; 3]),
    Swap(usize, usize),
    /// Merges two dims, transposes the matrix if asked, and adds a dim of size 1 at this place.
    Reshape(bool, usize),
    Clamp,
    /// A stock product with another tensor.
    Weigh,
}

impl Link {
    fn apply(self, x: Tensor<3>, library: Library) -> Tensor<3> {
        match self {
            Self::Op(op) => op.apply(x, library),
            Self::Permute(order) => x.permute(order),
            Self::Swap(a, b) => x.swap_dims(a, b),
            Self::Reshape(transposed, place) => {
                let [a, b, c] = x.dims();
                let matrix = x.reshape(if c == 1 { [a, b] } else { [a * b, c] });
                matrix
                    .swap_dims(0, usize::from(transposed))
                    .unsqueeze_dim(place)
            }
            Self::Clamp => x.clamp(-1.25, 1.25),
            Self::Weigh => {
                let weights = random(&x.dims(), 2).map(|value| value / 4.0);
                upload::<3, _>(&weights, DType::F32, &x.device()) * x
            }
        }
    }
}

#[derive(Clone, Debug)]
struct Chain {
    shape: [usize; 3],
    /// Views of the input, which is clamped next.
    before: Vec<Link>,
    links: Vec<Link>,
    /// Views of the result, which is weighed next.
    after: Vec<Link>,
}

fn chains() -> impl Strategy<Value = Chain> {
    let op = prop_oneof![
        (0..3usize).prop_map(Op::Cumsum),
        (0..3usize).prop_map(Op::Cumprod),
        (0..3usize).prop_map(Op::ScaleBias),
        select(&[Op::Mish, Op::Affine, Op::Square, Op::Maxout]),
    ];
    let permutation = prop_oneof![
        Just([0, 1, 2]).prop_shuffle().prop_map(Link::Permute),
        (0..3usize, 0..3usize).prop_map(|(a, b)| Link::Swap(a, b)),
    ];
    let reshape = (any::<bool>(), 0..3usize).prop_map(|(swap, place)| Link::Reshape(swap, place));
    let views = vec(prop_oneof![permutation.clone(), reshape], 0..3);
    let stock = select(&[Link::Clamp, Link::Weigh]);
    let fused = (permutation.clone(), stock, permutation.clone())
        .prop_map(|links| <[_; 3]>::from(links).to_vec());
    let stages = vec((prop_oneof![views.clone(), fused], op.clone()), 0..3);
    let links =
        (permutation.clone(), op, stages, permutation).prop_map(|(first, op, stages, last)| {
            let stage = |(stock, op): (Vec<_>, _)| stock.into_iter().chain([Link::Op(op)]);
            let middle = stages.into_iter().flat_map(stage);
            [first, Link::Op(op)]
                .into_iter()
                .chain(middle)
                .chain([last])
                .collect()
        });
    let shape = [(); 3].map(|()| select(&[1usize, 2, 4]));
    (shape, views.clone(), links, views).prop_map(|(shape, before, links, after)| Chain {
        shape,
        before,
        links,
        after,
    })
}

impl Chain {
    /// The weighed result, and the gradient of the input.
    fn run(&self, library: Library, device: &Device) -> [Array; 2] {
        let through = |links: &[Link], x| links.iter().fold(x, |x, link| link.apply(x, library));
        // Irregular values, so that no two tie and none lands on a clamp's bound.
        let values = Array::from_fn(&self.shape, |i| (i as f64 * 1.7 + 0.3).sin());
        let x = upload::<3, _>(&values, DType::F32, &device.clone().autodiff()).require_grad();
        let view = through(&self.before, x.clone());
        let result = through(&self.links, Link::Clamp.apply(view.clone(), library));
        let result = through(&self.after, result);
        let _held = (!self.after.is_empty()).then(|| result.clone());
        let weighed = Link::Weigh.apply(result, library);
        let grad = download(x.grad(&weighed.backward()).unwrap());
        [download(weighed), grad]
    }
}

#[test]
fn random_chains_agree_with_flex() {
    let mut config = ProptestConfig::default();
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = if is_gpu() { 128 } else { 16 };
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    (config.failure_persistence, config.max_shrink_time) = (None, 30_000);
    let outcome = TestRunner::new(config).run(&chains(), |chain| {
        let found = chain.run(Library::Kindling, &device());
        let expected = chain.run(Library::Burn, &Device::flex());
        for (found, expected) in found.iter().zip(&expected) {
            assert_within(
                found,
                expected,
                0.0,
                1e-4 * expected.largest_magnitude(),
                "chain",
            );
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn gradients_pass_through_a_dim_that_reshape_adds_to_a_transposed_gradient() {
    let gradient = |op: Op, library, device: Device| {
        let device = device.autodiff();
        let x = Tensor::<2>::from_floats([[1.0, 2.0], [3.0, 4.0]], &device).require_grad();
        let view = x.clone().reshape([2, 1, 2]).permute([2, 1, 0]);
        let y = op.apply(view.clamp(-9.0, 9.0), library);
        let y = y.reshape([2, 2]).transpose();
        let weights = Tensor::<2>::from_floats([[1.0, 10.0], [100.0, 1000.0]], &device);
        download(x.grad(&(y.clone() * weights).backward()).unwrap())
    };
    let of_cumsum = gradient(Op::Cumsum(0), Library::Kindling, device());
    assert_eq!(of_cumsum.data, [11.0, 10.0, 1100.0, 1000.0]);
    for op in [Op::Cumprod(0), Op::Mish, Op::Affine, Op::ScaleBias(0)] {
        let found = gradient(op, Library::Kindling, device());
        let expected = gradient(op, Library::Burn, Device::flex());
        assert_close(&found, &expected, DType::F32, &format!("{op:?}"));
    }
}

#[test]
fn a_dim_can_be_added_to_the_scan_of_a_transposed_tensor() {
    let device = device();
    let x = Tensor::<2>::from_floats([[1.0, 2.0], [3.0, 4.0]], &device);
    let y = kindling::cumsum(x.transpose(), 0).unsqueeze_dim::<3>(1);
    // One fused kernel makes both.
    let (doubled, raised) = (y.clone() * 2, y + 1);
    assert_eq!(download(doubled).data, [2.0, 6.0, 6.0, 14.0]);
    assert_eq!(download(raised).data, [2.0, 4.0, 4.0, 8.0]);
}
