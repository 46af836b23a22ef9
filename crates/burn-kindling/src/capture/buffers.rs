//! Which tensors a replay writes over, and keeping those to itself.

use burn::backend::DispatchTensor;
use burn::module::{Module, ModuleMapper, ModuleVisitor, Param};
use burn::tensor::Tensor;
use burn::tensor::kind::Basic;

use crate::optim::MultiTensorAdamW;
use crate::parameter::Tracking;

/// `tensor`, which is on a CubeCL device and without autodiff, in a buffer of its own.
pub(super) fn copy<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Tensor<D, K> {
    #[cfg(feature = "_cube")]
    if tensor.shape().num_elements() > 0 {
        let inputs = vec![tensor.into_dispatch()];
        let copies = crate::backend::variadic::launch(super::OP, inputs, 1, |inputs| {
            inputs.iter().map(|input| input.copy()).collect()
        });
        return Tensor::from_dispatch(copies.into_iter().next().expect("it has one result"));
    }
    tensor
}

/// `model`, with copies of the parameters that `optimizer` trains.
pub(super) fn with_copies<M: Module>(model: M, optimizer: &MultiTensorAdamW) -> M {
    struct Copier<'a>(&'a MultiTensorAdamW);

    impl ModuleMapper for Copier<'_> {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            let id = param.id;
            match self.0.trains(id) {
                true => param.map(|value| Tracking::of(&value).apply(copy(value.inner()), id)),
                false => param,
            }
        }
    }

    model.map(&mut Copier(optimizer))
}

/// A model's float tensors that the optimizer leaves alone, each with its path. A replay would not
/// repeat the replacing of one, which is how Burn keeps running statistics.
pub(super) struct Untrained(Vec<(String, DispatchTensor)>);

impl Untrained {
    pub fn of(model: &impl Module, optimizer: &MultiTensorAdamW) -> Self {
        let mut finder = Finder {
            optimizer,
            path: Vec::new(),
            found: Vec::new(),
        };
        model.visit(&mut finder);
        Self(finder.found)
    }

    /// Checks that `model` still has the same tensors, and lets go of them.
    pub fn check(
        &mut self,
        model: &impl Module,
        optimizer: &MultiTensorAdamW,
    ) -> Result<(), String> {
        for ((path, then), (_, now)) in self.0.drain(..).zip(Self::of(model, optimizer).0) {
            #[cfg(feature = "_cube")]
            if !crate::backend::variadic::are_clones(then, now) {
                return Err(format!("it replaces `{path}`, which a replay would not do"));
            }
        }
        Ok(())
    }
}

struct Finder<'a> {
    optimizer: &'a MultiTensorAdamW,
    path: Vec<String>,
    found: Vec<(String, DispatchTensor)>,
}

impl ModuleVisitor for Finder<'_> {
    fn enter_module(&mut self, name: &str, _container_type: &str) {
        self.path.push(name.to_owned());
    }

    fn exit_module(&mut self, _name: &str, _container_type: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if !self.optimizer.trains(param.id) && param.base().device() == *self.optimizer.device() {
            self.found
                .push((self.path.join("."), param.base().inner().into_dispatch()));
        }
    }
}
