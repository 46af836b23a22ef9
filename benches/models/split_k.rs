//! A linear layer in stock ops whose weight gradient is split-K, as `tall_linear`'s is.

use burn::nn::Linear;
use burn::tensor::{Tensor, module};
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

    /// What `layer.forward(x)` gives, with the parameters cast to the type of `x`.
    pub fn apply<const D: usize>(self, layer: &Linear, x: Tensor<D>) -> Tensor<D> {
        let ([inputs, outputs], mut shape) = (layer.weight.shape().dims(), x.dims());
        let rows = shape[..D - 1].iter().product();
        let splits = split_count(rows, [inputs, outputs]);
        let weight = layer.weight.val().cast(x.dtype());
        let bias = layer.bias.as_ref().map(|bias| bias.val().cast(x.dtype()));
        if self == Self::Plain || splits == 1 {
            return module::linear(x, weight, bias);
        }
        shape[D - 1] = outputs;
        let batch = x.reshape([splits, rows / splits, inputs]);
        let product = batch.matmul(weight.unsqueeze()).reshape(shape);
        match bias {
            Some(bias) => product + bias.unsqueeze(),
            None => product,
        }
    }
}
