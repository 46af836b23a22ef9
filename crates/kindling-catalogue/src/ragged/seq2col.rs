use burn::tensor::Bool;
use kindling_kernels::ragged::{self as kernels, Reach};

use super::{Batch, oracle};
use crate::prelude::*;
use crate::samples::random_lengths;

pub fn seq2col() -> Entry {
    let call = |batch, window| Case::from(Seq2col::even(window, batch));
    let reaching = |batch, window, after| {
        Case::from(Seq2col {
            window,
            after: Some(after),
            batch,
        })
    };
    let short = |width| Batch::new(random_lengths(40, 0..=9), width);
    let special = |width, window| {
        let case = call(short(width), window).with("x", |x| x.with_specials(50));
        case.with("y", |y| y.with_specials(50))
    };
    let mut edges = vec![
        call(Batch::new([5, 1, 9], 6), 1).transposed(),
        call(Batch::many(2), 1),
        // Wide rows that are not whole vectors have a backward kernel of their own.
        call(short(33), 1),
        call(short(33), 2).on_gpu(),
        reaching(short(8), 2, 0),
        reaching(short(33), 1, 5),
        reaching(short(33), 6, 0).on_gpu(),
        reaching(short(5), 0, 8).on_gpu(),
    ];
    edges.extend(Batch::empties().map(|batch| call(batch, 1)));
    Entry {
        typical: vec![call(Batch::uneven(), 1)],
        edges,
        kernels: vec![
            special(16, 1),
            special(13, 1).mostly_on_gpu(),
            special(33, 2).mostly_on_gpu(),
            special(1, 2).mostly_on_gpu(),
            special(6, 5).mostly_on_gpu(),
        ],
        examples: vec![
            ("seq2col", call(Batch::example(), 1)),
            ("seq2col_with_reach", reaching(Batch::example(), 2, 0)),
        ],
        conformance: vec![
            call(Batch::for_conformance(), 2),
            reaching(Batch::for_conformance(), 1, 3),
        ],
        repeats: Box::new(move |rows| {
            [16, 33]
                .map(|width| call(Batch::new(sizes::skewed(rows), width), 1))
                .into()
        }),
        benchmarks: Box::new(move |scale| {
            let even = call(Batch::equal(scale, [262_144, 256], 32), 1);
            let uneven = |width| call(Batch::up_to(scale, [524_288, width], 80), 1);
            vec![
                Main.of("262144x256, window 1, lengths 32", even),
                Awkward.of("524288x96, window 1, lengths 1 to 80", uneven(96)),
                Awkward.of("524288x97, window 1, lengths 1 to 80", uneven(97)),
            ]
        }),
        ..Entry::new(
            (0..=3usize, Batch::drawn()).prop_map(|(window, batch)| Seq2col::even(window, batch)),
        )
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Seq2col {
    pub window: usize,
    /// The reach after a row, if that is not `window` too.
    #[serde(default)]
    after: Option<usize>,
    #[serde(flatten)]
    pub batch: Batch,
}

impl Seq2col {
    pub fn even(window: usize, batch: Batch) -> Self {
        Self {
            window,
            after: None,
            batch,
        }
    }

    fn reach(&self) -> Reach {
        Reach {
            before: self.window,
            after: self.after.unwrap_or(self.window),
        }
    }

    pub fn slots(&self) -> usize {
        self.reach().slots()
    }
}

impl Op for Seq2col {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &self.batch.packed_shape())]
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new(
            "y",
            &[self.batch.rows(), self.slots() * self.batch.width],
        )]
    }

    fn function(&self, device: &Device) -> Function {
        let (window, after) = (self.window, self.after);
        self.batch.function(device, move |x, segments| match after {
            None => burn_kindling::seq2col(x, segments, window),
            Some(after) => burn_kindling::seq2col_with_reach(x, segments, window, after),
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let (lengths, reach) = (&self.batch.lengths, [self.window, self.reach().after]);
        let of_x = oracle::windows_backward(lengths, reach, &incoming[0]);
        Outcome::new([oracle::windows(&inputs[0], lengths, reach)], [of_x])
    }

    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let ([rows, width], window, slots) = (self.batch.packed_shape(), self.window, self.slots());
        let ids: Vec<usize> = self.batch.ids().collect();
        let source = |row: usize, slot: usize| {
            let other = (row + slot).checked_sub(window);
            other.filter(|&other| ids.get(other) == Some(&ids[row]))
        };

        let outside = |slot| (0..rows).map(move |row| source(row, slot).is_none());
        let masks: Vec<_> = (0..slots)
            .map(|slot| baseline::row_mask(outside(slot), width, device))
            .collect();
        let shifted = Function::unary(move |x: Tensor<2>| {
            let edge =
                |rows| (rows > 0).then(|| Tensor::zeros([rows, width], (&x.device(), x.dtype())));
            let before = edge(window);
            let after = if 2 * window + 1 == slots {
                before.clone()
            } else {
                edge(slots - 1 - window)
            };
            let padded = Tensor::cat([before, Some(x), after].into_iter().flatten().collect(), 0);
            let slot = |(slot, mask): (usize, &Tensor<2, Bool>)| {
                padded
                    .clone()
                    .narrow(0, slot, rows)
                    .mask_fill(mask.clone(), 0)
            };
            Tensor::cat(masks.iter().enumerate().map(slot).collect(), 1)
        });

        let all = || (0..rows * slots).map(|at| source(at / slots, at % slots));
        let mask = baseline::row_mask(all().map(|source| source.is_none()), width, device);
        let sources = baseline::row_indices(all().map(Option::unwrap_or_default), width, device);
        let gathered = Function::unary(move |x: Tensor<2>| {
            let copies = x.gather(0, sources.clone()).mask_fill(mask.clone(), 0);
            copies.reshape([rows, slots * width])
        });

        let mut versions = Baseline::new("gather", gathered).gathering(dtype);
        versions.push(Baseline::new("shift, mask and cat", shifted));
        versions
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let segments = on.segments(&self.batch.lengths);
        Ok(vec![kernels::windows(
            on,
            &inputs[0],
            &segments,
            self.reach(),
        )?])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        _: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let segments = on.segments(&self.batch.lengths);
        Backward::found(vec![], move |[grad]| {
            Ok(vec![kernels::windows_backward(
                on,
                &grad,
                &segments,
                self.reach(),
            )?])
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        [self.batch
            .moving(self.batch.rows() * (1 + self.slots()), dtype); 2]
    }

    fn is_linear(&self) -> bool {
        true
    }
}
