//! The rows of some segments, which `Selection::gather` takes as bags of one row.

use burn_kindling::BagMode;
use kindling_kernels::embedding::{self as kernels, PooledGrad};
use proptest::collection::vec;
use proptest::sample::Index;

use super::EmbeddingBag;
use super::oracle::Bags;
use crate::prelude::*;
use crate::ragged::Batch;
use crate::ragged::oracle::spans;

pub(crate) fn selection_gather() -> Entry {
    let call = |batch, ids: &[usize]| {
        Case::from(Gather {
            batch,
            ids: ids.into(),
        })
    };
    let usual = call(Batch::uneven(), &[5, 0, 1, 6, 5]);
    let drawn = (Batch::drawn(), vec(any::<Index>(), 0..=9)).prop_map(|(batch, picks)| {
        let count = batch.lengths.len();
        let picks = picks.iter().filter(|_| count > 0);
        let ids = picks.map(|pick| pick.index(count)).collect();
        Gather { batch, ids }
    });
    Entry {
        typical: vec![usual.clone()],
        edges: vec![
            usual.clone().transposed(),
            call(Batch::uneven(), &[]),
            call(Batch::uneven(), &[0, 3]),
            call(Batch::new([], 3), &[]),
            call(Batch::new([2, 1], 0), &[1, 0]),
        ],
        // Its kernels are those of `embedding_bag`.
        kernels: vec![usual.on_gpu()],
        examples: vec![(
            "Selection::gather",
            call(Batch::example(), &[11, 3, 0, 3, 8, 1, 6, 10]),
        )],
        conformance: vec![call(Batch::for_conformance(), &[2, 0, 2, 1])],
        benchmarks: Box::new(move |scale| {
            let (name, batch) = Batch::in_sentences(scale);
            let mut ids = Vec::from_iter(0..batch.lengths.len());
            ids.sort_by_key(|&id| sizes::scattered(id as u32));
            vec![Extra.of(format!("{name}, shuffled"), call(batch, &ids))]
        }),
        ..Entry::new(drawn)
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Gather {
    /// The segments that are selected.
    ids: Vec<usize>,
    #[serde(flatten)]
    batch: Batch,
}

impl Gather {
    /// The row that each row of the result copies.
    fn sources(&self) -> Vec<usize> {
        let spans = spans(&self.batch.lengths);
        self.ids.iter().flat_map(|&id| spans[id].clone()).collect()
    }

    fn rows(&self) -> usize {
        self.ids.iter().map(|&id| self.batch.lengths[id]).sum()
    }

    fn as_bags(&self) -> EmbeddingBag {
        let (shape, lengths) = ([self.batch.rows(), self.batch.width], vec![1; self.rows()]);
        let ids = self.sources();
        EmbeddingBag::sum(shape, Bags { ids, lengths })
    }
}

impl Op for Gather {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &self.batch.packed_shape())]
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &[self.rows(), self.batch.width])]
    }

    fn function(&self, device: &Device) -> Function {
        let selection = self.batch.segments(device).select(&self.ids);
        Function::unary(move |x: Tensor<2>| selection.gather(x))
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        self.as_bags().oracle(inputs, incoming)
    }

    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let sources = baseline::row_indices(self.sources().into_iter(), self.batch.width, device);
        let gathered = Function::unary(move |x: Tensor<2>| x.gather(0, sources.clone()));
        Baseline::new("gather", gathered).gathering(dtype)
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        self.as_bags().forward_kernels(on, inputs)
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        _: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let lookups = self.as_bags().lookups(on, None);
        Backward::found(vec![], move |[grad]| {
            let pooled = PooledGrad {
                grad,
                mode: BagMode::Sum,
                winners: None,
            };
            kernels::table_gradient(on, &pooled, &lookups, self.batch.rows()).map(|of_x| vec![of_x])
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        [self.rows(), self.batch.rows()].map(|rows| self.batch.moving(rows + self.rows(), dtype))
    }

    fn is_linear(&self) -> bool {
        true
    }
}
