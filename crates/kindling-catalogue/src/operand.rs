//! The inputs and outputs of an op, and the data that suits them.

use burn::tensor::DType;
use serde::Serialize;

use crate::samples::{distinct, random, with_specials};
use crate::tolerance::{self, Tolerance};
use crate::{Array, Layout};

/// One input or output. What it says of data applies, for an output, to the gradient that arrives.
#[derive(Clone, Debug)]
pub struct Operand {
    /// Conformance and failure messages use it.
    pub name: &'static str,
    /// The size of each dim.
    pub shape: Vec<usize>,
    /// The type of the elements.
    pub element: Element,
    /// Whether it has a gradient.
    pub differentiable: bool,
    /// Where evenly spread data falls, in benchmarks, repeats, examples and conformance.
    pub range: [f64; 2],
    /// How the public function finds it in memory.
    pub storage: Storage,
    /// Its layout in a kernel variant, given that variant's own.
    pub layout: fn(Layout) -> Layout,
    /// The error allowed in an output, or in an input's gradient.
    pub tolerance: Tolerance,
    /// Whether that error goes by the case's type, even if the operand's own is wider.
    pub has_precision_of_case: bool,
    pub(crate) is_parameter: bool,
    domain: fn(f64) -> f64,
    rarity_of_specials: Option<usize>,
}

/// The type of an operand's elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    /// The type that the case runs in.
    Own,
    /// The type that sums are kept in: f64 beside f64, and otherwise f32.
    Accumulator,
    /// This type, whatever the case's, as for integer inputs.
    Fixed(DType),
    /// Indices or a mask, in a type that the op chooses.
    Index,
}

/// The order of an operand's dims in memory.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Storage {
    /// Row-major.
    Dense,
    /// The first and last dims are swapped.
    Transposed,
    /// Dim 1 is innermost. Only the benchmarks use this.
    ChannelsLast,
}

impl Operand {
    pub(crate) fn new(name: &'static str, shape: &[usize]) -> Self {
        Self {
            name,
            shape: shape.to_vec(),
            element: Element::Own,
            differentiable: true,
            range: [-2.0, 2.0],
            storage: Storage::Dense,
            layout: |layout| layout,
            tolerance: tolerance::usual,
            has_precision_of_case: false,
            is_parameter: false,
            domain: |sample| sample,
            rarity_of_specials: None,
        }
    }

    pub(crate) fn index(name: &'static str, shape: &[usize]) -> Self {
        Self::new(name, shape).of_type(Element::Index).frozen()
    }

    pub(crate) fn of_type(self, element: Element) -> Self {
        Self { element, ..self }
    }

    /// Marks an input that may stay f32 beside half activations, as it does in a `mixed` case.
    pub(crate) fn parameter(self) -> Self {
        Self {
            is_parameter: true,
            ..self
        }
    }

    pub(crate) fn frozen(self) -> Self {
        Self {
            differentiable: false,
            ..self
        }
    }

    pub(crate) fn ranging(self, range: [f64; 2]) -> Self {
        Self { range, ..self }
    }

    pub(crate) fn stored(self, storage: Storage) -> Self {
        Self { storage, ..self }
    }

    pub(crate) fn transposed(self) -> Self {
        self.stored(Storage::Transposed)
    }

    pub(crate) fn laid_out(self, layout: fn(Layout) -> Layout) -> Self {
        Self { layout, ..self }
    }

    /// Keeps the rows different, even in the variant that repeats one row of the other operands.
    pub(crate) fn varied(self) -> Self {
        self.laid_out(|layout| match layout {
            Layout::RepeatedRows => Layout::Dense,
            other => other,
        })
    }

    pub(crate) fn allowing(self, tolerance: Tolerance) -> Self {
        Self { tolerance, ..self }
    }

    /// Marks an operand whose terms pass through the case's type, as the factors of a product do.
    pub(crate) fn with_precision_of_case(self) -> Self {
        Self {
            has_precision_of_case: true,
            ..self
        }
    }

    /// Moves each test sample from -4..4 to where the op is defined and stays in range.
    pub(crate) fn sampled(self, domain: fn(f64) -> f64) -> Self {
        Self { domain, ..self }
    }

    /// Makes about one test sample in `rarity` a NaN or an infinity.
    pub(crate) fn with_specials(self, rarity: usize) -> Self {
        Self {
            rarity_of_specials: Some(rarity),
            ..self
        }
    }

    /// Its type, in a case that runs in `own`.
    pub fn dtype(&self, own: DType) -> DType {
        match self.element {
            Element::Own => own,
            Element::Accumulator if own == DType::F64 => own,
            Element::Accumulator => DType::F32,
            Element::Fixed(dtype) => dtype,
            Element::Index => DType::I32,
        }
    }

    /// The bytes that all of `operands` take, in a case that runs in `own`.
    pub fn bytes(operands: &[Self], own: DType) -> usize {
        let of = |it: &Self| it.shape.iter().product::<usize>() * it.dtype(own).size();
        operands.iter().map(of).sum()
    }

    /// The type that its tolerance is given, in a case that runs in `own`.
    pub fn precision(&self, own: DType) -> DType {
        if self.has_precision_of_case {
            own
        } else {
            self.dtype(own)
        }
    }

    /// Test data that every float type holds exactly.
    pub fn sample(&self, seed: u64) -> Array {
        let samples = match self.rarity_of_specials {
            Some(rarity) => with_specials(&self.shape, rarity, seed),
            None => random(&self.shape, seed),
        };
        samples.map(self.domain)
    }

    /// Data spread over its range, with no ties.
    pub fn spread(&self, seed: u64) -> Array {
        distinct(&self.shape, self.range, seed)
    }
}
