use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use crate::BinaryOp;
use crate::elementwise::named_pairwise;

const LAYER: &str = "PairwiseMerge";

/// Configuration of a [`PairwiseMerge`] layer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PairwiseMergeConfig {
    /// The op between the two inputs.
    pub pairwise: BinaryOp,
    /// An op between that result and `scalar`.
    pub then: Option<BinaryOp>,
    /// The second operand of `then`.
    #[serde(with = "kindling_kernels::any_float")]
    pub scalar: f64,
}

super::impl_config!(PairwiseMergeConfig);

impl PairwiseMergeConfig {
    /// Configures a layer that applies `pairwise` and no second op.
    ///
    /// ```
    /// # use burn_kindling::{BinaryOp, nn::PairwiseMergeConfig};
    /// let config = PairwiseMergeConfig::new(BinaryOp::Add);
    /// assert_eq!((config.then, config.scalar), (None, 0.0));
    /// ```
    pub fn new(pairwise: BinaryOp) -> Self {
        Self {
            pairwise,
            then: None,
            scalar: 0.0,
        }
    }

    /// Sets [`Self::then`].
    ///
    /// ```
    /// # use burn_kindling::{BinaryOp, nn::PairwiseMergeConfig};
    /// let config = PairwiseMergeConfig::new(BinaryOp::Add).with_then(Some(BinaryOp::Max));
    /// assert_eq!(config.then, Some(BinaryOp::Max));
    /// ```
    pub fn with_then(self, then: Option<BinaryOp>) -> Self {
        Self { then, ..self }
    }

    /// Sets [`Self::scalar`].
    ///
    /// ```
    /// # use burn_kindling::{BinaryOp, nn::PairwiseMergeConfig};
    /// assert_eq!(PairwiseMergeConfig::new(BinaryOp::Add).with_scalar(0.5).scalar, 0.5);
    /// ```
    pub fn with_scalar(self, scalar: f64) -> Self {
        Self { scalar, ..self }
    }

    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// Panics if `scalar` is set, but there is no `then` to use it.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::{BinaryOp, nn::PairwiseMergeConfig};
    /// let layer = PairwiseMergeConfig::new(BinaryOp::Add).init();
    /// assert_eq!(layer.to_string(), "PairwiseMerge {pairwise: Add}");
    /// ```
    #[track_caller]
    pub fn init(&self) -> PairwiseMerge {
        assert!(
            self.then.is_some() || self.scalar == 0.0,
            "{LAYER}: `scalar` is {}, but there is no `then` to use it",
            self.scalar
        );
        PairwiseMerge {
            pairwise: self.pairwise,
            then: self.then,
            scalar: self.scalar,
        }
    }
}

/// A layer that merges two tensors in one kernel, as [`pairwise_scalar`](crate::pairwise_scalar)
/// does. It has no parameters, and takes its ops from its config.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct PairwiseMerge {
    #[module(skip)]
    pairwise: BinaryOp,
    #[module(skip)]
    then: Option<BinaryOp>,
    scalar: f64,
}

impl PairwiseMerge {
    /// Merges `x` and `y`, which broadcast against each other.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`pairwise`](crate::pairwise).
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{BinaryOp, nn::PairwiseMergeConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let config = PairwiseMergeConfig::new(BinaryOp::Add).with_then(Some(BinaryOp::Mul));
    /// let average = config.with_scalar(0.5).init();
    /// let [x, y] = [1.0, 5.0].map(|value| Tensor::<1>::from_floats([value], &device));
    /// assert_eq!(average.forward(x, y).into_scalar::<f32>(), 3.0);
    /// ```
    #[track_caller]
    pub fn forward<const D: usize>(&self, x: Tensor<D>, y: Tensor<D>) -> Tensor<D> {
        let then = self.then.map(|then| (then, self.scalar));
        named_pairwise(LAYER, x, y, self.pairwise, then)
    }
}

impl ModuleDisplay for PairwiseMerge {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let content = content.add_debug_attribute("pairwise", &self.pairwise);
        match self.then {
            Some(then) => content
                .add_debug_attribute("then", &then)
                .add("scalar", &self.scalar),
            None => content,
        }
        .optional()
    }
}
