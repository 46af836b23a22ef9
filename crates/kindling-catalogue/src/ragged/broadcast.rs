use burn_kindling::Pooling;
use kindling_kernels::ragged as kernels;

use super::pool::Pool;
use super::{Batch, oracle};
use crate::prelude::*;

pub fn segment_broadcast() -> Entry {
    let call = |batch| Case::from(Broadcast { batch });
    let mut edges = vec![call(Batch::many(2))];
    edges.extend(Batch::empties().map(call));
    Entry {
        typical: vec![call(Batch::uneven())],
        edges,
        // Its two kernels are those of `segment_sum`, the other way round.
        kernels: vec![call(Batch::uneven()).mostly_on_gpu()],
        examples: vec![("segment_broadcast", call(Batch::example()))],
        conformance: vec![call(Batch::for_conformance())],
        repeats: Box::new(move |rows| vec![call(Batch::new(sizes::skewed(rows), 40))]),
        benchmarks: Box::new(move |scale| {
            let (name, batch) = Batch::in_32s(scale);
            vec![Main.of(name, call(batch))]
        }),
        ..Entry::new(Batch::drawn().prop_map(|batch| Broadcast { batch }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Broadcast {
    #[serde(flatten)]
    pub batch: Batch,
}

impl Op for Broadcast {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &self.batch.pooled_shape())]
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &self.batch.packed_shape())]
    }

    fn function(&self, device: &Device) -> Function {
        self.batch
            .function(device, burn_kindling::segment_broadcast)
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let lengths = &self.batch.lengths;
        Outcome::new(
            [oracle::broadcast(&inputs[0], lengths)],
            [oracle::sum(&incoming[0], lengths)],
        )
    }

    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let ids = baseline::row_indices(self.batch.ids(), self.batch.width, device);
        let gathered = Function::unary(move |x: Tensor<2>| x.gather(0, ids.clone()));
        let mut versions = Baseline::new("gather", gathered).gathering(dtype);
        if let [run] = self.batch.runs()[..] {
            let shape = self.batch.packed_shape();
            let expanded = move |x: Tensor<2>| x.unsqueeze_dim::<3>(1).expand(run).reshape(shape);
            versions.push(Baseline::new("expand", Function::unary(expanded)));
        }
        versions
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        Ok(vec![kernels::broadcast(
            on,
            &inputs[0],
            &on.segments(&self.batch.lengths),
        )?])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        _: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let segments = on.segments(&self.batch.lengths);
        Backward::found(vec![], move |[grad]| {
            Ok(vec![kernels::pool(on, &grad, &segments, Pooling::Sum)?])
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        [self.batch
            .moving(self.batch.rows() + self.batch.lengths.len(), dtype); 2]
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn adjoint(&self) -> Option<Box<dyn Op>> {
        Some(Box::new(Pool {
            pooling: Pooling::Sum,
            indices: false,
            batch: self.batch.clone(),
        }))
    }
}
