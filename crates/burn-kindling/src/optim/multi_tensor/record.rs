//! The optimizer's state on the host, and in the records that Burn's `AdamW` reads and writes.

use std::collections::HashMap;

use burn::optim::OptimizerRecord;
use burn::store::RecordError;
use burn::tensor::TensorData;
use burn_pack::{Reader, Tensor as Packed, Writer};

use super::super::FusedAdamW;
use super::super::state::{MOMENTS, MOMENTUM, TIME};
use super::members::{Member, Members};

/// Burn's name for a parameter's rank.
const RANK: &str = "__rank";
// Burn passes over these.
const LOSS_SCALE: &str = "loss_scale";
const CLEAN_STEPS: &str = "clean_steps";
const SKIPPED_STEPS: &str = "skipped_steps";

pub(super) struct Snapshot {
    /// None for a member that has taken no step.
    pub moments: Vec<Option<Moments>>,
    pub scale: f32,
    /// The steps since the scale last changed.
    pub clean_steps: usize,
    pub skipped_steps: usize,
}

pub(super) struct Moments {
    pub steps: usize,
    /// The first, the second and perhaps the largest second, as vectors of the member's moment type.
    pub values: Vec<TensorData>,
}

impl Snapshot {
    pub fn initial(optimizer: &FusedAdamW, members: &Members) -> Self {
        let scaling = optimizer.config.loss_scaling;
        Self {
            moments: members.iter().map(|_| None).collect(),
            scale: scaling.map_or(1.0, |scaling| scaling.initial_scale),
            clean_steps: 0,
            skipped_steps: 0,
        }
    }

    /// A record's fields are private to Burn, so this goes by way of its bytes.
    pub fn into_record(self, members: &Members) -> OptimizerRecord {
        let (mut tensors, mut stepped) = (Vec::new(), Vec::new());
        for (member, moments) in members.iter().zip(self.moments) {
            let Some(Moments { steps, values }) = moments else {
                continue;
            };
            for (name, moment) in MOMENTS.into_iter().zip(values) {
                let (bytes, _, dtype) = moment.into_parts();
                let (shape, id) = (member.shape.clone(), Some(member.id.val()));
                tensors.push(Packed::new(key(member, name), dtype, shape, id, bytes));
            }
            stepped.push((member, steps));
        }
        let mut writer = Writer::new(tensors)
            .with_scalar(LOSS_SCALE, self.scale.into())
            .with_scalar(CLEAN_STEPS, self.clean_steps.into())
            .with_scalar(SKIPPED_STEPS, self.skipped_steps.into());
        for (member, steps) in stepped {
            let id = member.id.val();
            writer = writer
                .with_scalar(&key(member, TIME), steps.into())
                .with_scalar(&format!("{id}.{RANK}"), member.shape.len().into())
                .with_metadata(&id.to_string(), &member.path);
        }
        let record = || OptimizerRecord::from_bytes(writer.into_bytes()?);
        record().expect("what was just packed can be unpacked")
    }

    pub fn from_record(
        record: OptimizerRecord,
        optimizer: &FusedAdamW,
        members: &Members,
    ) -> Result<Self, RecordError> {
        let reader = Reader::from_bytes(record.into_bytes()?)?;
        let scalars = reader.scalars().clone();
        let count = |key: &str| {
            scalars
                .get(key)
                .and_then(|&count| i32::try_from(count).ok())
        };
        let count = |key: &str| count(key).and_then(|count| usize::try_from(count).ok());
        let mut tensors = HashMap::new();
        for tensor in reader.into_tensors()? {
            let (name, dtype, shape, _, bytes) = tensor.into_parts()?;
            tensors.insert(name, TensorData::from_bytes(bytes, shape, dtype));
        }
        let was_empty = tensors.is_empty();

        let mut snapshot = Self::initial(optimizer, members);
        for (member, moments) in members.iter().zip(&mut snapshot.moments) {
            let saved = MOMENTS
                .into_iter()
                .map_while(|name| tensors.remove(&key(member, name)));
            let saved = Vec::from_iter(saved);
            if !saved.is_empty() {
                let steps = count(&key(member, TIME));
                *moments = Some(Moments::fit(
                    member,
                    steps,
                    saved,
                    optimizer.variant.amsgrad,
                )?);
            }
        }
        if !was_empty && snapshot.moments.iter().all(Option::is_none) {
            return Err(RecordError::Validation(
                "it has AdamW's moments for no parameter of this model; load the model's weights \
                 from the same step before building the optimizer"
                    .to_owned(),
            ));
        }
        snapshot.skipped_steps = count(SKIPPED_STEPS).unwrap_or(0);
        let scale = scalars
            .get(LOSS_SCALE)
            .and_then(|&scale| f32::try_from(scale).ok());
        if let Some(scale) = scale.filter(|_| optimizer.config.loss_scaling.is_some()) {
            (snapshot.scale, snapshot.clean_steps) = (scale, count(CLEAN_STEPS).unwrap_or(0));
        }
        Ok(snapshot)
    }
}

impl Moments {
    fn fit(
        member: &Member,
        steps: Option<usize>,
        saved: Vec<TensorData>,
        amsgrad: bool,
    ) -> Result<Self, RecordError> {
        let refuse = |cause: String| {
            Err(RecordError::Validation(format!(
                "the state of `{}` {cause}",
                member.path
            )))
        };
        let Some(steps) = steps.filter(|_| saved.len() >= 2) else {
            return refuse("lacks a moment or its count of steps".to_owned());
        };
        if saved.len() == MOMENTS.len() && !amsgrad {
            return refuse("is AMSGrad's, but `amsgrad` is not set".to_owned());
        }
        if let Some(moment) = saved.iter().find(|moment| *moment.shape() != member.shape) {
            let (found, needed) = (&moment.shape()[..], &member.shape[..]);
            return refuse(format!("has shape {found:?}, but {needed:?} is needed"));
        }
        let flatten = |moment: TensorData| {
            let (bytes, _, dtype) = moment.convert_dtype(member.moment_dtype()).into_parts();
            TensorData::from_bytes(bytes, [member.elements()], dtype)
        };
        let values = saved.into_iter().map(flatten).collect();
        Ok(Self { steps, values })
    }
}

fn key(member: &Member, name: &str) -> String {
    format!("{}.{MOMENTUM}.{name}", member.id.val())
}
