//! A backward pass that starts from given gradients, with no loss.
//!
//! Burn starts from ones in the shape of the root. So the root here is a node of one element, whose
//! backward step discards that and hands its parent the given gradient.

use anyhow::{Result, ensure};
use burn::backend::Cube;
use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::autodiff::{Autodiff, grads};
use burn::backend::tensor::FloatTensor;
use burn::tensor::{Device, Gradients, Tensor};
use kindling_catalogue::{AnyTensor, download, with_rank};

const ON_CUBE: &str = "a CubeCL tensor";

#[derive(Debug)]
struct Seed;

impl Backward<Cube, 1> for Seed {
    type State = FloatTensor<Cube>;

    fn backward(
        self,
        ops: Ops<Self::State, 1>,
        grads: &mut grads::Gradients,
        _: &mut Checkpointer,
    ) {
        grads.consume::<Cube>(&ops.node);
        if let [Some(parent)] = ops.parents {
            grads.register::<Cube>(parent.id, ops.state);
        }
    }
}

/// Takes `incoming` as the gradients of the first `outputs`. `root` is any tensor of one element.
pub fn backward(outputs: &[AnyTensor], incoming: &[AnyTensor], root: &Tensor<1>) -> Gradients {
    let seeded = |(output, grad): (&AnyTensor, &AnyTensor)| {
        let (output, grad) = with_rank!(output.rank(), D => (
            output.clone().float::<D>().try_into_primitive::<Autodiff<Cube>>().expect(ON_CUBE),
            grad.clone().float::<D>().try_into_primitive::<Cube>().expect(ON_CUBE),
        ));
        let root = root.clone().try_into_primitive::<Cube>().expect(ON_CUBE);
        let prepared = Seed
            .prepare::<NoCheckpointing>([output.node()])
            .compute_bound();
        let OpsKind::Tracked(prepared) = prepared.stateful() else {
            panic!("an output that has a gradient is not tracked");
        };
        Tensor::<1>::from_primitive::<Autodiff<Cube>>(prepared.finish(grad, root))
    };
    let root = outputs
        .iter()
        .zip(incoming)
        .map(seeded)
        .reduce(|a, b| a + b);
    root.expect("some output has a gradient").backward()
}

/// Fails unless a given gradient arrives. This rests on Burn's internals, and no time would show it.
pub fn check(device: &Device) -> Result<()> {
    let [x, grad] = [[1.0, 2.0], [5.0, 7.0]].map(|values| Tensor::<1>::from_floats(values, device));
    let x = x.autodiff().require_grad();
    let grads = backward(
        &[(x.clone() * 2).into()],
        &[grad.into()],
        &Tensor::ones([1], device),
    );
    let found = x.grad(&grads).map(|grad| download(grad).data);
    ensure!(
        found == Some(vec![10.0, 14.0]),
        "a seeded backward pass gave {found:?}"
    );
    Ok(())
}
