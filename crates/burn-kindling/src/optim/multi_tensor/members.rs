//! The parameters that an optimizer trains: finding them, taking them out of their module for a
//! step, and putting them back.

use std::collections::HashMap;
use std::slice;

use burn::backend::DispatchTensor;
use burn::module::{Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::optim::GradientsParams;
use burn::tensor::{DType, Device, Shape, Tensor};

use super::{OP, Update};
use crate::check::types::accumulator;
use crate::check::{companion, runs_kernels};
use crate::parameter::Tracking;

pub(super) struct Member {
    pub id: ParamId,
    pub path: String,
    pub shape: Shape,
    pub dtype: DType,
}

impl Member {
    pub fn elements(&self) -> usize {
        self.shape.num_elements()
    }

    pub fn moment_dtype(&self) -> DType {
        accumulator(self.dtype)
    }
}

/// A module's parameters that require a gradient and have elements, numbered in the module's order.
#[derive(Default)]
pub(super) struct Members {
    members: Vec<Member>,
    numbers: HashMap<ParamId, usize>,
    device: Option<Device>,
}

impl Members {
    #[track_caller]
    pub fn of(module: &impl Module) -> Self {
        let mut finder = Finder::default();
        module.visit(&mut finder);
        assert!(
            finder.found.device.is_some(),
            "{OP}: the module has no parameter that requires a gradient; build it on `device.autodiff()`"
        );
        finder.found
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn iter(&self) -> slice::Iter<'_, Member> {
        self.members.iter()
    }

    pub fn number_of(&self, id: ParamId) -> Option<usize> {
        self.numbers.get(&id).copied()
    }

    pub fn device(&self) -> &Device {
        self.device.as_ref().expect("there is a member")
    }

    /// Takes the values that have a gradient out of `module`, so that nothing else holds them.
    pub fn take<M: Module>(&self, module: M, grads: &GradientsParams) -> (M, Vec<Update>, Loan) {
        let mut taker = Taker {
            members: self,
            grads,
            updates: Vec::new(),
            tracking: HashMap::new(),
        };
        let module = module.map(&mut taker);
        let Taker {
            mut updates,
            mut tracking,
            ..
        } = taker;
        updates.sort_unstable_by_key(|update| update.number);
        let ids = updates.iter().map(|update| self.members[update.number].id);
        let loan = Loan(ids.filter_map(|id| tracking.remove_entry(&id)).collect());
        (module, updates, loan)
    }
}

#[derive(Default)]
struct Finder {
    found: Members,
    path: Vec<String>,
}

impl ModuleVisitor for Finder {
    fn enter_module(&mut self, name: &str, _container_type: &str) {
        self.path.push(name.to_owned());
    }

    fn exit_module(&mut self, _name: &str, _container_type: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let (value, found) = (param.base(), &mut self.found);
        let is_trained = value.is_require_grad() && value.shape().num_elements() > 0;
        if !is_trained || found.numbers.contains_key(&param.id) {
            return;
        }
        runs_kernels(OP, &value, 0);
        let (path, own) = (self.path.join("."), value.device().inner());
        let device = found.device.get_or_insert_with(|| own.clone());
        assert!(
            own == *device,
            "{OP}: `{path}` is on {own:?}, but the parameters before it are on {device:?}"
        );
        found.numbers.insert(param.id, found.members.len());
        found.members.push(Member {
            id: param.id,
            path,
            shape: value.shape(),
            dtype: value.dtype(),
        });
    }
}

struct Taker<'a> {
    members: &'a Members,
    grads: &'a GradientsParams,
    updates: Vec<Update>,
    tracking: HashMap<ParamId, Tracking>,
}

impl ModuleMapper for Taker<'_> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let (id, shape) = (param.id, param.lazy_shape());
        let Some(grad) = self.grads.get::<D>(id).filter(|_| shape.num_elements() > 0) else {
            return param;
        };
        let Some(number) = self.members.number_of(id) else {
            panic!(
                "{OP}: a parameter of shape {:?} has a gradient, but was frozen or absent when the \
                 optimizer was built; build the optimizer after loading or unfreezing the model",
                &shape[..]
            );
        };
        let (member, device) = (&self.members.members[number], self.members.device());
        // The gradient stands in for the value, as a clone of it costs the device nothing.
        param.map(|value| {
            let (now, then) = (
                (&shape[..], value.dtype(), &value.device().inner()),
                (&member.shape[..], member.dtype, device),
            );
            assert!(
                now == then,
                "{OP}: `{}` is {now:?}, but was {then:?} when the optimizer was built",
                member.path
            );
            companion(OP, "grad", &grad, &value, &shape);
            // A module may hold one parameter in several places.
            if self.tracking.insert(id, Tracking::of(&value)).is_none() {
                self.updates.push(Update {
                    number,
                    value: value.inner().into_dispatch(),
                    grad: grad.clone().inner().into_dispatch(),
                });
            }
            grad
        })
    }
}

/// The parameters that were taken out of a module, in the order of their updates.
pub(super) struct Loan(Vec<(ParamId, Tracking)>);

impl Loan {
    pub fn repay<M: Module>(self, module: M, values: Vec<DispatchTensor>) -> M {
        let owed = self.0.into_iter().zip(values);
        let owed = owed.map(|((id, tracking), value)| (id, (Some(tracking), value)));
        module.map(&mut Repayer(owed.collect()))
    }
}

/// Each value, and how to track it if that is still to be done.
struct Repayer(HashMap<ParamId, (Option<Tracking>, DispatchTensor)>);

impl ModuleMapper for Repayer {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let Some((tracking, value)) = self.0.get_mut(&param.id) else {
            return param;
        };
        if let Some(tracking) = tracking.take() {
            let tracked = tracking.apply::<D>(Tensor::from_dispatch(value.clone()), param.id);
            *value = tracked.into_dispatch();
        }
        param.map(|_| Tensor::from_dispatch(value.clone()))
    }
}
