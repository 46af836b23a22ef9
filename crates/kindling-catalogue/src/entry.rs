//! The calls of one op that are worth making.

use burn::tensor::DType;
use proptest::strategy::{BoxedStrategy, Strategy};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{Case, Op, Operand, Scale};

/// Every float type.
pub const FLOATS: [DType; 4] = [DType::F32, DType::F16, DType::BF16, DType::F64];

/// One op's cases, for each driver.
pub struct Entry {
    /// The op's name in tests, result files and `twins`.
    pub name: &'static str,
    /// Whether it has matrix products. Those may round f32 to TF32, and in stock Burn they tune
    /// themselves for seconds on each new shape.
    pub multiplies: bool,
    /// The types of its typical and its drawn cases.
    pub dtypes: &'static [DType],
    /// Draws cases for the property tests.
    pub strategy: BoxedStrategy<Case>,
    /// How many times the usual number of cases to draw. An op with many options needs more.
    pub draws: u32,
    /// Tested through the public function in each of `dtypes`.
    pub typical: Vec<Case>,
    /// Tested through the public function: views, frozen inputs, and empty and huge sizes.
    pub edges: Vec<Case>,
    /// Tested by calling the kernels, in each variant.
    pub kernels: Vec<Case>,
    /// A case of about 10,000 elements for each public function, by its name. `cross_backend` and
    /// conformance run them.
    pub examples: Vec<(&'static str, Case)>,
    /// Compared with the PyTorch twin, besides the examples.
    pub conformance: Vec<Case>,
    /// Cases of about this many rows, skewed enough to take the paths of several kernels. They must
    /// give the same bits on every run. An op with none is repeated on its examples.
    pub repeats: Box<dyn Fn(usize) -> Vec<Case>>,
    /// What the op benchmark times.
    pub benchmarks: Box<dyn Fn(Scale) -> Vec<Benchmark>>,
    /// The settings that the op's name stands for, where one type describes several ops.
    pub(crate) implied: Value,
    pub(crate) parse: fn(Value) -> serde_json::Result<Case>,
}

impl Entry {
    /// An entry with no cases but those that `strategy` draws.
    pub(crate) fn new<O: Op + DeserializeOwned + 'static>(
        strategy: impl Strategy<Value = O> + 'static,
    ) -> Self {
        Self {
            name: "",
            multiplies: false,
            dtypes: &FLOATS,
            strategy: strategy.prop_map(Case::from).boxed(),
            draws: 1,
            typical: Vec::new(),
            edges: Vec::new(),
            kernels: Vec::new(),
            examples: Vec::new(),
            conformance: Vec::new(),
            repeats: Box::new(|_| Vec::new()),
            benchmarks: Box::new(|_| Vec::new()),
            implied: json!({}),
            parse: |settings| serde_json::from_value::<O>(settings).map(Case::from),
        }
    }

    /// The call that `settings` describe.
    pub fn case(&self, mut settings: Map<String, Value>) -> serde_json::Result<Case> {
        settings.extend(self.implied.as_object().cloned().unwrap_or_default());
        (self.parse)(settings.into())
    }

    /// All that the PyTorch twin is told of `case`, which runs in `dtype`.
    pub fn describe(&self, case: &Case, dtype: DType) -> Value {
        let describe = |operand: &Operand| {
            json!({
                "name": operand.name,
                "shape": operand.shape,
                "dtype": operand.dtype(dtype).name(),
                "differentiable": operand.differentiable,
                "range": operand.range,
                "storage": operand.storage,
            })
        };
        json!({
            "op": self.name,
            "settings": case.op.settings(),
            "dtype": dtype.name(),
            "inputs": Vec::from_iter(case.inputs.iter().map(describe)),
            "outputs": Vec::from_iter(case.outputs.iter().map(describe)),
            "has_ties": case.has_ties,
            "multiplies": self.multiplies,
        })
    }
}

/// A case of the op benchmark.
pub struct Benchmark {
    /// Its name in result files, by which runs are compared.
    pub name: String,
    /// Which targets it has.
    pub class: Class,
    /// The call.
    pub case: Case,
}

/// Which targets a benchmark has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// A shape that models commonly have.
    Main,
    /// A shape that is hard to run at the speed of a copy.
    Awkward,
    /// It has no share of the copy bandwidth to reach, as arithmetic or the cache bounds it.
    Extra,
    /// A point of a chart, which has only the forward pass, in f32.
    Chart,
}

impl Class {
    pub(crate) fn of(self, name: impl Into<String>, case: impl Into<Case>) -> Benchmark {
        Benchmark {
            name: name.into(),
            class: self,
            case: case.into(),
        }
    }
}
