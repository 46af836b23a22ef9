//! One request's arguments on the device, and its results on the way back.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use burn::tensor::{Device, Gradients, Int, Tensor, kind::Basic};
use burn_kindling::{Ids, Segments};
use serde::de::DeserializeOwned;

use crate::wire::{Array, Request};

type ReadGradient = Box<dyn Fn(&Gradients) -> Option<Array>>;

pub struct Call<'a> {
    request: &'a Request,
    pub device: &'a Device,
    leaves: Vec<(String, ReadGradient)>,
    results: BTreeMap<String, Array>,
}

impl<'a> Call<'a> {
    pub fn new(request: &'a Request, device: &'a Device) -> Self {
        Self {
            request,
            device,
            leaves: Vec::new(),
            results: BTreeMap::new(),
        }
    }

    /// An absent setting is read as null, so an `Option` may be left out.
    pub fn setting<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let value = self.request.settings.get(name).cloned();
        serde_json::from_value(value.unwrap_or_default())
            .with_context(|| format!("setting `{name}`"))
    }

    pub fn segments(&self) -> Result<Segments> {
        let lengths: Vec<usize> = self.setting("lengths")?;
        Ok(Segments::from_lengths(&lengths, self.device)?)
    }

    pub fn ids(&self, limit: usize) -> Result<Ids> {
        let ids: Vec<usize> = self.setting("ids")?;
        Ok(Ids::from_slice(&ids, limit, self.device)?)
    }

    pub fn array(&self, name: &str) -> Result<&'a Array> {
        let array = self.request.inputs.get(name);
        array.with_context(|| format!("no input `{name}`"))
    }

    pub fn ints<const D: usize>(&self, name: &str) -> Result<Tensor<D, Int>> {
        self.array(name)?.upload(self.device)
    }

    /// A float input, whose gradient is among the results.
    pub fn input<const D: usize>(&mut self, name: &str) -> Result<Tensor<D>> {
        let tensor: Tensor<D> = self.array(name)?.upload(self.device)?;
        if self.request.incoming.is_none() {
            return Ok(tensor);
        }
        let tensor = tensor.require_grad();
        let leaf = tensor.clone();
        let read = move |grads: &Gradients| leaf.grad(grads).map(Array::download);
        self.leaves.push((format!("d_{name}"), Box::new(read)));
        Ok(tensor)
    }

    pub fn optional<const D: usize>(&mut self, name: &str) -> Result<Option<Tensor<D>>> {
        let given = self.request.inputs.contains_key(name);
        given.then(|| self.input(name)).transpose()
    }

    /// Keeps a result that has no gradient.
    pub fn keep<const D: usize, K: Basic>(&mut self, name: &str, tensor: Tensor<D, K>) {
        self.results.insert(name.into(), Array::download(tensor));
    }

    /// Keeps the op's result, and runs the backward pass if one was asked for.
    pub fn finish<const D: usize>(&mut self, y: Tensor<D>) -> Result<()> {
        self.keep("y", y.clone());
        if let Some(incoming) = &self.request.incoming {
            let incoming: Tensor<D> = incoming.upload(self.device)?;
            let grads = (y * incoming).sum().backward();
            for (name, read) in self.leaves.drain(..) {
                self.results.extend(read(&grads).map(|grad| (name, grad)));
            }
        }
        Ok(())
    }

    pub fn finish_with_indices<const D: usize>(
        &mut self,
        (y, indices): (Tensor<D>, Tensor<D, Int>),
    ) -> Result<()> {
        self.keep("indices", indices);
        self.finish(y)
    }

    pub fn into_results(self) -> BTreeMap<String, Array> {
        self.results
    }
}
