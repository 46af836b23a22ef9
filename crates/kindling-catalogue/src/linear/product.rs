//! One call of any of the linear ops.

use cubecl::prelude::Scalar;
use kindling_kernels::{linear as kernels, maxout};

use super::{baselines, oracle};
use crate::activation::oracle::{maxout, maxout_backward};
use crate::prelude::*;
use crate::ragged::Batch;
use crate::ragged::oracle::{seq2col, seq2col_backward};

/// The public function.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Linear,
    TallLinear,
    SegmentLinear,
    WindowLinear,
    WindowMaxout,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Product {
    pub kind: Kind,
    /// The columns of the weight.
    pub outputs: usize,
    pub bias: bool,
    pub window: usize,
    pub pieces: usize,
    #[serde(flatten)]
    pub batch: Batch,
}

impl Product {
    pub fn new(kind: Kind, batch: Batch, outputs: usize) -> Self {
        Self {
            kind,
            outputs,
            bias: false,
            window: 0,
            pieces: 1,
            batch,
        }
    }

    pub fn of_rows(kind: Kind, rows: usize, inputs: usize, outputs: usize) -> Self {
        Self::new(kind, Batch::new([rows], inputs), outputs)
    }

    pub fn biased(self) -> Self {
        Self { bias: true, ..self }
    }

    /// The rows of the weight.
    pub fn depth(&self) -> usize {
        (2 * self.window + 1) * self.batch.width
    }

    fn rows<'a>(
        &self,
        segments: &'a kindling_kernels::ragged::DeviceSegments,
    ) -> kernels::Rows<'a> {
        match self.kind {
            Kind::Linear | Kind::TallLinear => kernels::Rows::Plain,
            Kind::SegmentLinear => kernels::Rows::Segments(segments),
            Kind::WindowLinear | Kind::WindowMaxout => {
                kernels::Rows::Windows(segments, self.window)
            }
        }
    }
}

impl Op for Product {
    fn inputs(&self) -> Vec<Operand> {
        let matrices = (self.kind == Kind::SegmentLinear).then_some(self.batch.lengths.len());
        let weight = Vec::from_iter(matrices.into_iter().chain([self.depth(), self.outputs]));
        let mut inputs = vec![
            Operand::new("x", &self.batch.packed_shape()),
            Operand::new("weight", &weight).parameter(),
        ];
        inputs.extend(
            self.bias
                .then(|| Operand::new("bias", &[self.outputs]).parameter()),
        );
        inputs
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new(
            "y",
            &[self.batch.rows(), self.outputs / self.pieces],
        )]
    }

    fn function(&self, device: &Device) -> Function {
        use burn_kindling::{linear, segment_linear, tall_linear, window_linear, window_maxout};
        let (kind, window, pieces) = (self.kind, self.window, self.pieces);
        let segments = self.batch.segments(device);
        Function::of(move |inputs| {
            let x = inputs.float::<2>();
            match kind {
                Kind::Linear => linear(x, inputs.float(), inputs.optional()),
                Kind::TallLinear => tall_linear(x, inputs.float()),
                Kind::SegmentLinear => segment_linear(x, inputs.float(), &segments),
                Kind::WindowLinear => window_linear(x, inputs.float(), &segments, window),
                Kind::WindowMaxout => window_maxout(
                    x,
                    inputs.float(),
                    inputs.optional(),
                    &segments,
                    window,
                    pieces,
                ),
            }
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let (x, weight, lengths) = (&inputs[0], &inputs[1], &self.batch.lengths);
        if self.kind == Kind::SegmentLinear {
            let (y, grads) = oracle::segment_matmul(x, weight, lengths, &incoming[0]);
            return Outcome::new([y], grads);
        }
        let windows = seq2col(x, lengths, self.window);
        let mut mixed = oracle::matmul(&windows, weight);
        if let Some(bias) = inputs.get(2) {
            mixed = Array::from_fn(&mixed.shape, |i| {
                mixed.data[i] + bias.data[i % self.outputs]
            });
        }
        let grad = maxout_backward(&mixed, self.pieces, &incoming[0]);
        let [of_windows, of_weight] = oracle::matmul_backward(&windows, weight, &grad);
        let of_x = seq2col_backward(lengths, self.window, &of_windows);
        let of_bias = oracle::column_sums(&grad);
        Outcome::new([maxout(&mixed, self.pieces).0], [of_x, of_weight, of_bias])
    }

    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        match self.kind {
            Kind::Linear | Kind::TallLinear => baselines::of_rows(self),
            Kind::SegmentLinear => baselines::of_segments(self, device),
            Kind::WindowLinear | Kind::WindowMaxout => baselines::of_windows(self, device, dtype),
        }
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let segments = on.segments(&self.batch.lengths);
        let (x, weight, bias, rows) = (&inputs[0], &inputs[1], inputs.get(2), self.rows(&segments));
        let (y, _) = kernels::forward_with_maxout(on, x, weight, bias, rows, self.pieces, None)?;
        Ok(vec![y])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let segments = on.segments(&self.batch.lengths);
        let index = match on.device.supports_dtype(DType::U16) {
            true => u16::elem_type_native(),
            false => u32::elem_type_native(),
        };
        let (x, weight, bias, rows) = (&inputs[0], &inputs[1], inputs.get(2), self.rows(&segments));
        let (y, winners) =
            kernels::forward_with_maxout(on, x, weight, bias, rows, self.pieces, Some(index))?;
        Backward::found(vec![y], move |[grad]| {
            let (x, weight, rows) = (&inputs[0], &inputs[1], self.rows(&segments));
            let grad = match &winners {
                Some(winners) => maxout::backward(on, winners, &grad, self.pieces)?,
                None => grad,
            };
            let of_x = kernels::input_gradient(on, weight, &grad, rows)?;
            let others =
                kernels::parameter_gradients(on, Some(x), &grad, rows, weight.dtype, self.bias)?;
            Ok([of_x]
                .into_iter()
                .chain(others.into_iter().flatten())
                .collect())
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let [inputs, outputs] =
            [self.inputs(), self.outputs()].map(|all| Operand::bytes(&all, dtype));
        // The backward pass reads both factors and writes their gradients, in two products.
        [1, 2].map(|times| Cost {
            bytes: times * inputs + outputs,
            flops: times * 2 * self.batch.rows() * self.depth() * self.outputs,
        })
    }

    fn is_linear(&self) -> bool {
        !self.bias && self.pieces == 1
    }
}
