//! How the optimizer's moments come back from a checkpoint.

use burn::optim::{
    AdamWState, AdaptiveMomentumState, LearningRate, Optimizer, RecordState, StateSink,
    StateSource, join_path,
};
use burn::tensor::{Device, Tensor, TensorData};

use super::FusedAdamW;
use crate::check::types::widened;

/// The names in a record of Burn's `AdamWState`.
pub(super) const MOMENTUM: &str = "momentum";
pub(super) const TIME: &str = "time";
pub(super) const MOMENTS: [&str; 3] = ["moment_1", "moment_2", "max_moment_2"];

/// [`FusedAdamW`], with a state that loads without a device.
///
/// Burn loads state onto `Device::default()`, in that device's float type. That device may not exist,
/// and its type may round the moments. So they wait on the host until a step brings their parameter.
#[derive(Clone)]
pub(super) struct Resumable(pub FusedAdamW);

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "every step would box it anew")]
pub(super) enum State<const D: usize> {
    OnDevice(AdamWState<D>),
    Loaded(AdamWRecord),
}

#[derive(Clone)]
pub(super) struct AdamWRecord {
    time: usize,
    first: TensorData,
    second: TensorData,
    largest: Option<TensorData>,
}

impl AdamWRecord {
    fn upload_beside<const D: usize>(self, parameter: &Tensor<D>) -> AdamWState<D> {
        let (device, dtype) = (parameter.device(), widened(parameter.dtype()));
        let upload =
            |moment: TensorData| Tensor::from_data(moment.convert_dtype(dtype), (&device, dtype));
        AdamWState::new(AdaptiveMomentumState {
            time: self.time,
            moment_1: upload(self.first),
            moment_2: upload(self.second),
            max_moment_2: self.largest.map(upload),
        })
    }
}

impl Optimizer for Resumable {
    type State<const D: usize> = State<D>;

    fn step<const D: usize>(
        &self,
        rate: LearningRate,
        parameter: Tensor<D>,
        grad: Tensor<D>,
        state: Option<State<D>>,
    ) -> (Tensor<D>, Option<State<D>>) {
        let state = state.map(|state| match state {
            State::OnDevice(state) => state,
            State::Loaded(record) => record.upload_beside(&parameter),
        });
        let (parameter, state) = self.0.step(rate, parameter, grad, state);
        (parameter, state.map(State::OnDevice))
    }

    fn to_device<const D: usize>(state: State<D>, device: &Device) -> State<D> {
        match state {
            State::OnDevice(state) => State::OnDevice(FusedAdamW::to_device(state, device)),
            loaded => loaded,
        }
    }
}

impl<const D: usize> RecordState for State<D> {
    fn state_flatten(&self, prefix: &str, out: &mut StateSink) {
        let record = match self {
            Self::OnDevice(state) => return state.state_flatten(prefix, out),
            Self::Loaded(record) => record.clone(),
        };
        let prefix = join_path(prefix, MOMENTUM);
        out.push_scalar(&prefix, TIME, record.time.into());
        let moments = [record.first, record.second].into_iter();
        for (name, moment) in MOMENTS.into_iter().zip(moments.chain(record.largest)) {
            out.push_tensor(&prefix, name, moment);
        }
    }

    fn state_unflatten(prefix: &str, source: &mut StateSource, _: &Device) -> Option<Self> {
        let prefix = join_path(prefix, MOMENTUM);
        let [first, second, largest] = MOMENTS.map(|name| source.take_tensor(&prefix, name));
        Some(Self::Loaded(AdamWRecord {
            time: source.take_scalar(&prefix, TIME)?.try_into().ok()?,
            first: first?,
            second: second?,
            largest,
        }))
    }
}
