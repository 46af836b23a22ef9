//! One case, run by Kindling and by each way of writing it in stock Burn.

use anyhow::{Result, bail, ensure};
use burn::backend::{Cube, DispatchDevice};
use burn::tensor::{DType, Device, Distribution, Int, Tensor, TensorData};
use burn_cubecl::CubeBackend;
use cubecl::prelude::Client;
use kindling_kernels::{KernelError, Launcher, TensorHandle};

use super::report::{Figures, Pass};
use super::timer::Timer;

pub type Op<'a, const D: usize, const R: usize, const N: usize> =
    Box<dyn Fn([Tensor<D>; N]) -> Tensor<R> + 'a>;

/// An op of `N` inputs of rank `D`, with a result of rank `R`.
pub struct Contest<'a, const D: usize, const R: usize, const N: usize> {
    pub inputs: [Tensor<D>; N],
    pub kindling: Op<'a, D, R, N>,
    pub stock: Vec<(&'static str, Op<'a, D, R, N>)>,
    /// The fewest bytes that forward and backward can move.
    pub bytes: [usize; 2],
}

pub struct Arena {
    pub device: Device,
    pub client: Client,
    pub timer: Timer,
    pub dtype: DType,
    label: String,
    peers: bool,
}

impl Arena {
    pub fn new(device: Device, millis: u64, peers: bool) -> Result<Self> {
        let DispatchDevice::Cube(cube) = device.as_dispatch() else {
            bail!("the benchmark needs a CubeCL device, not {device:?}");
        };
        Ok(Self {
            client: cube.client(),
            timer: Timer::new(device.clone(), millis),
            device,
            dtype: DType::F32,
            label: String::new(),
            peers,
        })
    }

    pub fn begin(&mut self, label: String, dtype: DType) {
        self.device.memory_cleanup();
        (self.label, self.dtype) = (label, dtype);
    }

    pub fn random<const D: usize>(&self, shape: [usize; D]) -> Tensor<D> {
        self.uniform(shape, -2.0, 2.0)
    }

    /// Made flat and then reshaped, because Burn pads the rows of what it allocates on CUDA.
    pub fn uniform<const D: usize>(&self, shape: [usize; D], low: f64, high: f64) -> Tensor<D> {
        let len: usize = shape.iter().product();
        let flat = Tensor::<1>::random(
            [len],
            Distribution::Uniform(low, high),
            (&self.device, self.dtype),
        );
        self.settled(self.settled(flat).reshape(shape))
    }

    /// Computes `tensor` now, so that Fusion folds none of its making into what is timed.
    pub fn settled<T>(&self, tensor: T) -> T {
        self.device.sync().expect("the device runs the benchmark");
        tensor
    }

    pub fn indices(&self, values: impl Iterator<Item = usize>) -> Tensor<1, Int> {
        let values: Vec<i32> = values.map(|value| value as i32).collect();
        let shape = [values.len()];
        Tensor::from_data(TensorData::new(values, shape), &self.device)
    }

    /// The tensor as the kernels take it.
    pub fn handle<const D: usize>(&self, tensor: Tensor<D>) -> TensorHandle {
        let fused = tensor
            .try_into_primitive::<Cube>()
            .expect("a CubeCL tensor");
        fused
            .client
            .clone()
            .resolve_tensor_float::<CubeBackend>(fused)
            .into()
    }

    /// Times all three passes. `backward` launches the gradient kernels on a given gradient.
    pub fn run<const D: usize, const R: usize, const N: usize, T>(
        &mut self,
        contest: Contest<D, R, N>,
        backward: impl Fn(&Launcher, &TensorHandle) -> Result<T, KernelError>,
    ) -> Result<Vec<Pass>> {
        let Contest {
            inputs,
            kindling,
            stock,
            bytes,
        } = contest;
        let expected = kindling(inputs.clone());
        let weights = self.random(expected.dims());
        let (grad, client) = (self.handle(weights.clone()), self.client.clone());
        backward(&Launcher::new(&client), &grad)?;

        let mut passes = [
            ("forward", Some(bytes[0])),
            ("backward", Some(bytes[1])),
            ("train", None),
        ]
        .map(|(name, bytes)| Pass::new(name, bytes));
        passes[0].kindling = self.measure("forward/kindling", || drop(kindling(inputs.clone())));
        passes[1].kindling = self.measure("backward/kindling", || {
            drop(backward(&Launcher::new(&client), &grad))
        });
        if !self.peers {
            return Ok(passes.into_iter().take(2).collect());
        }

        let device = self.device.clone();
        // Fusion skips work whose result is dropped unseen, so each result is held over a flush.
        let flush = || device.flush().expect("the device runs the benchmark");
        let train = |op: &Op<D, R, N>| {
            let leaves = inputs.clone().map(|input| input.autodiff().require_grad());
            let _grads = (op(leaves) * weights.clone().autodiff()).sum().backward();
            flush();
        };
        passes[2].kindling = self.measure("train/kindling", || train(&kindling));
        for (name, op) in &stock {
            let error = relative_error(op(inputs.clone()), expected.clone());
            let allowed = if self.dtype == DType::F32 { 1e-3 } else { 5e-2 };
            if error.is_nan() || error > allowed {
                eprintln!(
                    "{}: stock {name} is off by {error:.1e}, so it is not timed",
                    self.label
                );
                passes[0].wrong.push(name);
                continue;
            }
            let forward = self.measure(&format!("forward/{name}"), || {
                let _result = op(inputs.clone());
                flush();
            });
            passes[0].stock.insert(name, forward);
            passes[2]
                .stock
                .insert(name, self.measure(&format!("train/{name}"), || train(op)));
        }
        let confirmed = stock.is_empty() || !passes[0].stock.is_empty();
        ensure!(
            confirmed || self.dtype != DType::F32,
            "{}: no stock version agrees with Kindling",
            self.label
        );
        Ok(passes.into())
    }

    fn measure(&mut self, name: &str, mut call: impl FnMut()) -> Figures {
        Figures {
            microseconds: self.timer.microseconds(&self.label, name, &mut call),
            peak_bytes: if self.peers {
                self.timer.peak_bytes(call)
            } else {
                0
            },
        }
    }
}

/// The norm of the difference, over the norm of `expected`.
fn relative_error<const R: usize>(actual: Tensor<R>, expected: Tensor<R>) -> f32 {
    let (actual, expected) = (actual.cast(DType::F32), expected.cast(DType::F32));
    let squares = |tensor: Tensor<R>| tensor.square().sum().into_scalar::<f32>();
    (squares(actual - expected.clone()) / squares(expected)).sqrt()
}
