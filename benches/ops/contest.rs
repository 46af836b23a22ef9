//! One case, run by Kindling and by each way of writing it in stock Burn.

use anyhow::{Result, ensure};
use burn::backend::Cube;
use burn::tensor::{DType, Device, Distribution, Int, Tensor, TensorData};
use burn_cubecl::CubeBackend;
use cubecl::prelude::Client;
use kindling_bench::launches::client_of;
use kindling_kernels::{KernelError, Launcher, TensorHandle};

use super::case::Layout;
use super::report::{Figures, Pass};
use super::timer::Timer;

/// A stock version whose forward pass is this many times slower than another's is not trained.
const HOPELESS: f64 = 20.0;

pub type Op<'a, const D: usize, const R: usize, const N: usize> =
    Box<dyn Fn([Tensor<D>; N]) -> Tensor<R> + 'a>;

pub type Versions<'a, const D: usize, const R: usize, const N: usize> =
    Vec<(&'static str, Op<'a, D, R, N>)>;

/// An op of `N` inputs of rank `D`, with a result of rank `R`.
pub struct Contest<'a, const D: usize, const R: usize, const N: usize> {
    pub inputs: [Tensor<D>; N],
    pub kindling: Op<'a, D, R, N>,
    pub stock: Versions<'a, D, R, N>,
    /// The fewest bytes that forward and backward can move.
    pub bytes: [usize; 2],
}

pub struct Arena {
    pub device: Device,
    pub client: Client,
    pub timer: Timer,
    pub dtype: DType,
    /// Whether to time the stock versions that are convolutions.
    pub convolutions: bool,
    /// Whether to print the kernels behind each figure.
    pub profile: bool,
    label: String,
    peers: bool,
    forward_only: bool,
}

impl Arena {
    pub fn new(device: Device, millis: u64, peers: bool) -> Result<Self> {
        let client = client_of(&device)?;
        Ok(Self {
            timer: Timer::new(device.clone(), client.clone(), millis),
            client,
            device,
            dtype: DType::F32,
            convolutions: false,
            profile: false,
            label: String::new(),
            peers,
            forward_only: false,
        })
    }

    pub fn begin(&mut self, label: String, dtype: DType, forward_only: bool) {
        self.device.memory_cleanup();
        (self.label, self.dtype, self.forward_only) = (label, dtype, forward_only);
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

    /// As [`Self::random`], with dim 1 innermost in memory if the case says so.
    pub fn random_in<const D: usize>(
        &self,
        shape: [usize; D],
        layout: Option<Layout>,
    ) -> Tensor<D> {
        if layout != Some(Layout::ChannelsLast) {
            return self.random(shape);
        }
        let mut stored = shape;
        stored[1..].rotate_left(1);
        self.settled(self.random(stored).movedim(-1, 1))
    }

    fn random_like<const D: usize>(&self, model: Tensor<D>) -> Tensor<D> {
        let (shape, model) = (model.dims(), self.handle(model));
        let channels_last = D == 4 && model.strides()[1] == 1;
        self.random_in(shape, channels_last.then_some(Layout::ChannelsLast))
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

    /// Times each pass. `backward` launches the gradient kernels on a given gradient.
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
        // The incoming gradient is laid out like the result, as it is in a real model.
        let weights = self.random_like(expected.clone());
        let (device, client) = (self.device.clone(), self.client.clone());
        // Fusion skips work whose result is dropped unseen, so each result is held over a flush.
        let flush = || device.flush().expect("the device runs the benchmark");

        let mut forward = Pass::new("forward", Some(bytes[0]));
        forward.kindling = self.measure("forward/kindling", || drop(kindling(inputs.clone())));
        let stock = if self.peers {
            self.those_right(stock, &inputs, expected, &mut forward)?
        } else {
            Vec::new()
        };
        for (name, op) in &stock {
            let figures = self.measure(&format!("forward/{name}"), || {
                let _result = op(inputs.clone());
                flush();
            });
            forward.stock.insert(name, figures);
        }
        if self.forward_only {
            return Ok(vec![forward]);
        }

        let (grad, launcher) = (self.handle(weights.clone()), Launcher::new(&client));
        backward(&launcher, &grad)?;
        let mut gradient = Pass::new("backward", Some(bytes[1]));
        gradient.kindling = self.measure("backward/kindling", || drop(backward(&launcher, &grad)));
        if !self.peers {
            return Ok(vec![forward, gradient]);
        }

        let step = |op: &Op<D, R, N>| {
            let leaves = inputs.clone().map(|input| input.autodiff().require_grad());
            let _grads = (op(leaves.clone()) * weights.clone().autodiff())
                .sum()
                .backward();
            flush();
        };
        let mut train = Pass::new("train", None);
        train.kindling = self.measure("train/kindling", || step(&kindling));
        let fastest = forward
            .stock
            .values()
            .map(|figures| figures.microseconds)
            .fold(f64::MAX, f64::min);
        for (name, op) in stock
            .iter()
            .filter(|(name, _)| forward.stock[name].microseconds < HOPELESS * fastest)
        {
            train
                .stock
                .insert(name, self.measure(&format!("train/{name}"), || step(op)));
        }
        Ok(vec![forward, gradient, train])
    }

    /// The stock versions whose values agree with Kindling's. In f32, one must.
    fn those_right<'a, const D: usize, const R: usize, const N: usize>(
        &self,
        mut stock: Versions<'a, D, R, N>,
        inputs: &[Tensor<D>; N],
        expected: Tensor<R>,
        forward: &mut Pass,
    ) -> Result<Versions<'a, D, R, N>> {
        let allowed = if self.dtype == DType::F32 { 1e-3 } else { 5e-2 };
        stock.retain(|(name, op)| {
            let error = relative_error(op(inputs.clone()), expected.clone());
            let right = error <= allowed;
            if !right {
                eprintln!(
                    "{}: stock {name} is off by {error:.1e}, so it is not timed",
                    self.label
                );
                forward.wrong.push(name);
            }
            right
        });
        let confirmed = !stock.is_empty() || self.dtype != DType::F32;
        ensure!(
            confirmed,
            "{}: no stock version agrees with Kindling",
            self.label
        );
        Ok(stock)
    }

    fn measure(&mut self, name: &str, mut call: impl FnMut()) -> Figures {
        let microseconds = self.timer.microseconds(&self.label, name, &mut call);
        if self.profile {
            println!("{}/{name}: {microseconds:.1} us", self.label);
            self.timer.print_kernels(&mut call);
        }
        Figures {
            microseconds,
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
