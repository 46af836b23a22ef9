//! A linear layer in stock ops whose weight gradient is split-K, as `tall_linear`'s is.

use burn::nn::Linear;
use burn::tensor::Tensor;
use kindling_kernels::linear::split_k_count as split_count;

/// How a stock model applies its linear layers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Projection {
    Plain,
    /// The rows become a batch of matrices that share the weight. Autodiff then finds the weight's
    /// gradient as a batch of matmuls and a sum, which fills a GPU where one matmul does not.
    SplitK,
}

impl Projection {
    /// The fewest rows from `rows` up that every layer can split evenly.
    pub fn padded(self, rows: usize) -> usize {
        match self {
            Self::Plain => rows,
            // The smallest weight has the most splits, and their number is a power of two.
            Self::SplitK => rows.next_multiple_of(split_count(rows, [1, 1])),
        }
    }

    /// What `layer.forward(x)` gives.
    pub fn apply<const D: usize>(self, layer: &Linear, x: Tensor<D>) -> Tensor<D> {
        let ([inputs, outputs], mut shape) = (layer.weight.shape().dims(), x.dims());
        let rows = shape[..D - 1].iter().product();
        let splits = split_count(rows, [inputs, outputs]);
        if self == Self::Plain || splits == 1 {
            return layer.forward(x);
        }
        shape[D - 1] = outputs;
        let batch = x.reshape([splits, rows / splits, inputs]);
        let product = batch.matmul(layer.weight.val().unsqueeze()).reshape(shape);
        match &layer.bias {
            Some(bias) => product + bias.val().unsqueeze(),
            None => product,
        }
    }
}
