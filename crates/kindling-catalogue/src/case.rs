//! One call of an op, with how it is to be tested.

use std::fmt;
use std::sync::Arc;

use burn::tensor::DType;

use crate::{Array, Element, Op, Operand, Variant};

/// Where a case is tested. A software device takes most of a second to compile each kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tier {
    /// On every device.
    Quick,
    /// Only where it is cheap, unless asked for. Such a case adds sizes or options to a kernel that
    /// the quick tier reaches, or needs a real GPU to mean anything.
    Gpu,
}

/// One call of an op, with how it is to be tested.
#[derive(Clone)]
pub struct Case {
    /// The call.
    pub op: Arc<dyn Op>,
    /// The op's inputs, with this case's changes to them.
    pub inputs: Vec<Operand>,
    /// The op's outputs, likewise.
    pub outputs: Vec<Operand>,
    /// The types that an edge case or a conformance case runs in.
    pub dtypes: Vec<DType>,
    /// The variants that a kernel case runs in, where those are not the standard ones.
    pub variants: Option<Vec<Variant>>,
    /// Whether a kernel case holds on to its inputs, so that no kernel can overwrite them.
    pub shares_inputs: bool,
    /// Whether a conformance case draws from few values, so that most maxima tie.
    pub has_ties: bool,
    /// Its tier, in all but the variants of `quick_in`.
    pub tier: Tier,
    quick_in: Vec<Variant>,
}

impl<O: Op + 'static> From<O> for Case {
    fn from(op: O) -> Self {
        Self {
            inputs: op.inputs(),
            outputs: op.outputs(),
            op: Arc::new(op),
            dtypes: vec![DType::F32],
            variants: None,
            shares_inputs: false,
            has_ties: false,
            tier: Tier::Quick,
            quick_in: Vec::new(),
        }
    }
}

impl Case {
    /// Changes the input or the output that has this name.
    pub(crate) fn with(mut self, name: &str, change: impl FnOnce(Operand) -> Operand) -> Self {
        let mut operands = self.inputs.iter_mut().chain(&mut self.outputs);
        let operand = operands.find(|operand| operand.name == name);
        let operand = operand.unwrap_or_else(|| panic!("the op has no operand `{name}`"));
        *operand = change(operand.clone());
        self
    }

    /// Leaves only the input of this name with a gradient.
    pub(crate) fn tracking(mut self, name: &str) -> Self {
        for input in &mut self.inputs {
            input.differentiable = input.name == name;
        }
        self
    }

    /// Transposes `x` in memory, and the gradient that arrives at `y`.
    pub(crate) fn transposed(self) -> Self {
        self.with("x", Operand::transposed)
            .with("y", Operand::transposed)
    }

    /// Keeps the op's parameters in f32, and runs an edge case in both half types.
    pub(crate) fn mixed(mut self) -> Self {
        for input in self.inputs.iter_mut().filter(|input| input.is_parameter) {
            input.element = Element::Accumulator;
        }
        self.in_types(&[DType::F16, DType::BF16])
    }

    pub(crate) fn in_types(self, dtypes: &[DType]) -> Self {
        Self {
            dtypes: dtypes.to_vec(),
            ..self
        }
    }

    pub(crate) fn only_in(self, variants: &[Variant]) -> Self {
        Self {
            variants: Some(variants.to_vec()),
            ..self
        }
    }

    pub(crate) fn sharing_inputs(self) -> Self {
        Self {
            shares_inputs: true,
            ..self
        }
    }

    pub(crate) fn tying(self) -> Self {
        Self {
            has_ties: true,
            ..self
        }
    }

    /// Moves the case to the GPU tier.
    pub(crate) fn on_gpu(self) -> Self {
        self.quick_in(&[])
    }

    /// Moves a kernel case to the GPU tier in all variants but these.
    pub(crate) fn quick_in(self, variants: &[Variant]) -> Self {
        Self {
            tier: Tier::Gpu,
            quick_in: variants.to_vec(),
            ..self
        }
    }

    /// Moves a kernel case to the GPU tier in all variants but the one that CUDA meets most.
    pub(crate) fn mostly_on_gpu(self) -> Self {
        self.quick_in(&[Variant::PADDED])
    }

    /// A kernel case's tier in `variant`.
    pub fn tier_in(&self, variant: Variant) -> Tier {
        if self.quick_in.contains(&variant) {
            Tier::Quick
        } else {
            self.tier
        }
    }

    /// The outputs at which a gradient arrives.
    pub fn differentiable_outputs(&self) -> impl Iterator<Item = &Operand> {
        self.outputs.iter().filter(|output| output.differentiable)
    }

    /// Data for each input, and for each gradient that arrives. `make` is [`Operand::sample`] or
    /// [`Operand::spread`].
    pub fn data(&self, make: fn(&Operand, u64) -> Array, seed: u64) -> (Vec<Array>, Vec<Array>) {
        let operands = self.inputs.iter().chain(self.differentiable_outputs());
        let numbered = operands.zip((seed << 8) + 1..);
        let mut inputs = Vec::from_iter(numbered.map(|(operand, seed)| make(operand, seed)));
        let incoming = inputs.split_off(self.inputs.len());
        (inputs, incoming)
    }
}

/// The call, cut short, as its lengths or ids can run to pages.
impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.400}", format!("{:?}", self.op))
    }
}
