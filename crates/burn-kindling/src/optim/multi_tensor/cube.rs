//! The step on a CubeCL device, whose whole state stays in the buffers that it began in.

use std::mem;
use std::ops::Range;

use burn::backend::DispatchTensor;
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use burn_cubecl::kernel::{into_contiguous, untile};
use burn_cubecl::tensor::CubeTensor;
use kindling_kernels::adamw::multi_tensor::{
    self as kernels, CLEAN_STEPS, Controls, NO_GRADIENT, SKIPPED_STEPS, STEPS, Settings,
};

use super::members::Members;
use super::record::{Moments, Snapshot};
use super::{OP, Reuse, State, StepReport, Update};
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::overwrite::overwrite;
use crate::backend::variadic;

// The places in `DeviceState::buffers`. Each bucket's moments follow.
const COUNTS: usize = 0;
const SCALE: usize = 1;
const NORM: usize = 2;
const MOMENTS: usize = 3;

pub(super) struct DeviceState {
    settings: Settings,
    places: Vec<Place>,
    /// All that a step writes. Each passes through the op, so that Fusion keeps its uses in order.
    buffers: Vec<DispatchTensor>,
    rates: Tensor<1>,
    written_rates: Vec<f32>,
}

/// Where a member's moments are.
#[derive(Clone)]
struct Place {
    bucket: usize,
    elements: Range<usize>,
}

/// Parameters of one type, whose moments share buffers.
struct Bucket {
    dtype: DType,
    moment_dtype: DType,
    members: Vec<usize>,
    elements: usize,
}

/// Puts each member in the latest bucket of its type, or else in a new one.
fn pack(members: &Members) -> (Vec<Bucket>, Vec<Place>) {
    let (mut buckets, mut places) = (Vec::<Bucket>::new(), Vec::new());
    for (number, member) in members.iter().enumerate() {
        let latest = buckets
            .iter()
            .rposition(|bucket| bucket.dtype == member.dtype);
        let open = latest.filter(|&index| {
            let Bucket {
                members, elements, ..
            } = &buckets[index];
            kernels::bucket_holds(members.len() + 1, elements + member.elements())
        });
        let index = open.unwrap_or(buckets.len());
        if open.is_none() {
            buckets.push(Bucket {
                dtype: member.dtype,
                moment_dtype: member.moment_dtype(),
                members: Vec::new(),
                elements: 0,
            });
        }
        let bucket = &mut buckets[index];
        let start = bucket.elements;
        bucket.members.push(number);
        bucket.elements += member.elements();
        places.push(Place {
            bucket: index,
            elements: start..bucket.elements,
        });
    }
    (buckets, places)
}

impl Bucket {
    /// One of the moments of all its members. Those that `saved` lacks are zeros.
    fn upload(
        &self,
        moment: usize,
        places: &[Place],
        saved: &Snapshot,
        device: &Device,
    ) -> Tensor<1> {
        let (dtype, shape) = (self.moment_dtype, [self.elements]);
        let of_member = |&number: &usize| {
            let values = saved.moments[number].as_ref()?.values.get(moment)?;
            Some((
                places[number].elements.start * dtype.size(),
                values.as_bytes(),
            ))
        };
        let known = Vec::from_iter(self.members.iter().filter_map(of_member));
        if known.is_empty() {
            return Tensor::zeros(shape, (device, dtype));
        }
        let mut bytes = vec![0; self.elements * dtype.size()];
        for (start, values) in known {
            bytes[start..][..values.len()].copy_from_slice(values);
        }
        Tensor::from_data(
            TensorData::from_bytes_vec(bytes, shape, dtype),
            (device, dtype),
        )
    }
}

fn moments_kept(settings: &Settings) -> usize {
    2 + usize::from(settings.variant.amsgrad)
}

impl DeviceState {
    pub fn new(settings: Settings, members: &Members, saved: Snapshot) -> Self {
        let device = members.device();
        let floats = |values: &[f32]| Tensor::<1>::from_data(values, (device, DType::F32));
        let mut counts = vec![0; STEPS];
        counts[CLEAN_STEPS] = saved.clean_steps as i32;
        counts[SKIPPED_STEPS] = saved.skipped_steps as i32;
        counts.extend(
            saved
                .moments
                .iter()
                .map(|own| own.as_ref().map_or(0, |own| own.steps as i32)),
        );
        let mut buffers = vec![
            Tensor::<1, Int>::from_data(&counts[..], (device, DType::I32)).into_dispatch(),
            floats(&[saved.scale]).into_dispatch(),
            floats(&[0.0]).into_dispatch(),
        ];
        let (buckets, places) = pack(members);
        for bucket in &buckets {
            let upload = |moment| {
                bucket
                    .upload(moment, &places, &saved, device)
                    .into_dispatch()
            };
            buffers.extend((0..moments_kept(&settings)).map(upload));
        }
        let written_rates = vec![NO_GRADIENT; members.len()];
        Self {
            settings,
            places,
            buffers,
            rates: floats(&written_rates),
            written_rates,
        }
    }

    fn floats(&self, index: usize) -> Tensor<1> {
        Tensor::from_dispatch(self.buffers[index].clone())
    }

    fn counts(&self) -> Vec<usize> {
        let counts = Tensor::<1, Int>::from_dispatch(self.buffers[COUNTS].clone()).into_data();
        counts.iter::<i32>().map(|count| count as usize).collect()
    }
}

impl State for DeviceState {
    fn set_rates(&mut self, rates: Vec<f32>) {
        if rates != self.written_rates {
            overwrite(&mut self.rates, TensorData::from(&rates[..]));
            self.written_rates = rates;
        }
    }

    fn step(&mut self, updates: Vec<Update>, reuse: Reuse) -> Vec<DispatchTensor> {
        // After a stock `mean` or `sum`, Fusion holds back the whole backward pass. Its segment would
        // run on to the gradients' drops, whose order is a hash map's. No cached plan would match
        // it, and planning it anew at each step takes milliseconds.
        variadic::end_fused_segment(self.rates.clone().into_dispatch());
        let place = |update: &Update| (update.number, self.places[update.number].clone());
        let job = Job {
            settings: self.settings,
            buffers: self.buffers.len(),
            members: updates.iter().map(place).collect(),
            reuse,
        };
        let (values, grads): (Vec<_>, Vec<_>) = updates
            .into_iter()
            .map(|update| (update.value, update.grad))
            .unzip();
        let (buffers, results) = (job.buffers, job.buffers + values.len());
        let mut inputs = mem::take(&mut self.buffers);
        inputs.extend(values.into_iter().chain(grads));
        inputs.push(self.rates.clone().into_dispatch());
        self.buffers = variadic::launch(OP, inputs, results, move |inputs| job.run(inputs));
        self.buffers.split_off(buffers)
    }

    fn scale(&self) -> Tensor<1> {
        self.floats(SCALE)
    }

    fn report(&self) -> StepReport {
        StepReport {
            grad_norm: self
                .settings
                .needs_norm()
                .then(|| self.floats(NORM).into_scalar()),
            loss_scale: self.scale().into_scalar(),
            skipped_steps: self.counts()[SKIPPED_STEPS],
        }
    }

    fn snapshot(&self, members: &Members) -> Snapshot {
        let (counts, kept) = (self.counts(), moments_kept(&self.settings));
        let read = |index| self.floats(index).into_data();
        let buffers = Vec::from_iter((MOMENTS..self.buffers.len()).map(read));
        let of_member = |number: usize| {
            let Place { bucket, elements } = &self.places[number];
            let cut = |all: &TensorData| {
                let size = all.dtype().size();
                let bytes = all.as_bytes()[elements.start * size..elements.end * size].to_vec();
                TensorData::from_bytes_vec(bytes, [elements.len()], all.dtype())
            };
            let steps = counts[STEPS + number];
            let values = || buffers[bucket * kept..][..kept].iter().map(cut).collect();
            (steps > 0).then(|| Moments {
                steps,
                values: values(),
            })
        };
        Snapshot {
            moments: (0..members.len()).map(of_member).collect(),
            scale: self.scale().into_scalar(),
            clean_steps: counts[CLEAN_STEPS],
            skipped_steps: counts[SKIPPED_STEPS],
        }
    }
}

/// One step, as the device's thread runs it.
struct Job {
    settings: Settings,
    buffers: usize,
    members: Vec<(usize, Place)>,
    reuse: Reuse,
}

impl Job {
    /// From the state's buffers, the values, their gradients and the rates, to the first two.
    fn run(&self, mut buffers: Vec<CubeTensor>) -> Vec<CubeTensor> {
        let rates = buffers.pop().expect("the rates come last");
        let grads = buffers.split_off(self.buffers + self.members.len());
        let values = buffers.split_off(self.buffers).into_iter();
        let values = Vec::from_iter(values.map(|value| self.writable(value)));

        let context = LaunchContext::of(OP, &rates);
        let shared = |tensor: &CubeTensor| handle(tensor.clone());
        let controls = Controls {
            rates: handle(rates),
            counts: shared(&buffers[COUNTS]),
            scale: shared(&buffers[SCALE]),
            norm: shared(&buffers[NORM]),
        };
        let buckets = buffers[MOMENTS..].chunks(moments_kept(&self.settings));
        let mut buckets = Vec::from_iter(buckets.map(|moments| kernels::Bucket {
            moments: moments.iter().map(shared).collect(),
            members: Vec::new(),
        }));
        for (((number, place), value), grad) in self.members.iter().zip(&values).zip(grads) {
            let direct = Some(shared(&grad)).filter(kernels::is_readable);
            buckets[place.bucket].members.push(kernels::Member {
                number: *number,
                start: place.elements.start,
                value: shared(value),
                grad: direct.unwrap_or_else(|| handle(into_contiguous(grad))),
            });
        }
        context.launch(|on| kernels::step(on, &self.settings, &controls, &buckets));
        buffers.extend(values);
        buffers
    }

    /// `value`, or a copy of it that every later step can write over.
    fn writable(&self, value: CubeTensor) -> CubeTensor {
        let value = untile(value);
        if !kernels::is_writable(&handle(value.clone())) {
            into_contiguous(value)
        } else if self.reuse == Reuse::Always || value.can_mut() {
            value
        } else {
            value.copy()
        }
    }
}
