//! A layer's parameters, whose gradients a script may ask for.

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::Tensor;
use kindling_catalogue::AnyTensor;

/// Each float parameter, under its path.
#[derive(Default)]
pub struct Parameters {
    pub named: Vec<(String, AnyTensor)>,
    path: Vec<String>,
}

impl Parameters {
    pub fn add(&mut self, layer: &impl Module) {
        layer.visit(self);
    }
}

impl ModuleVisitor for Parameters {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.to_owned());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
        self.named
            .push((self.path.join("."), parameter.val().into()));
    }
}
