//! One case, run by Kindling and by each way of writing it in stock Burn.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;

use anyhow::{Result, ensure};
use burn::tensor::{DType, Device, Tensor, s};
use burn_kindling::cumsum;
use clap::Args;
use cubecl::prelude::Client;
use kindling_bench::launches::client_of;
use kindling_catalogue::{
    AnyTensor, Baseline, Class, Cost, Function, KernelContext, Operand, Storage,
};
use kindling_kernels::Launcher;

use super::core_clock::CoreClock;
use super::data::{self, settle};
use super::report::{Figures, Pass};
use super::timer::Timer;
use super::{Job, seed};

/// A stock version whose forward pass is this many times slower than another's is not trained.
const HOPELESS: f64 = 20.0;
/// Under this many microseconds, a flush can show in a figure. It costs the host about 35 on CUDA,
/// and idles the device for about 12 on wgpu.
const FLUSH_BOUND: f64 = 1000.0;

#[derive(Args, Clone, Copy)]
pub struct Options {
    /// Time Kindling's forward and backward passes alone, unchecked: for tuning and profiling
    #[arg(long)]
    no_peers: bool,
    /// Time all of Kindling's passes, unchecked, where stock Burn would take minutes
    #[arg(long)]
    no_stock: bool,
    /// Also time Burn's unfold4d and fold4d. They are convolutions, which take minutes to tune
    #[arg(long)]
    convolutions: bool,
    /// Also print the kernels behind each figure, and mark one call of each for NVIDIA's profilers
    #[arg(long)]
    profile: bool,
    /// Record the core clock beside each figure, from nvidia-smi
    #[arg(long)]
    clock: bool,
    /// Make each call only once, as every wait is slow while other processes share the GPU
    #[arg(skip)]
    rehearses: bool,
}

impl Options {
    /// The same kernels, with nothing that only reports on them.
    pub fn for_rehearsal(self) -> Self {
        Self {
            rehearses: true,
            clock: false,
            ..self
        }
    }
}

pub struct Runner {
    pub device: Device,
    pub client: Client,
    pub timer: Timer,
    pub clock: Option<CoreClock>,
    options: Options,
    label: String,
}

/// Kindling or a baseline, with the inputs as it takes them.
struct Version {
    name: String,
    function: Function,
    inputs: Vec<AnyTensor>,
    trains: bool,
    is_on_host: bool,
}

impl Runner {
    pub fn new(device: Device, millis: u64, options: Options) -> Result<Self> {
        let client = client_of(&device)?;
        seed::check(&device)?;
        let clock = options.clock.then(|| CoreClock::of(&client)).transpose()?;
        let timer = Timer::new(device.clone(), client.clone(), millis);
        Ok(Self {
            device,
            client,
            timer,
            clock,
            options,
            label: "copy".to_owned(),
        })
    }

    /// Whether each of the case's tensors fits one of the device's buffers.
    pub fn has_room_for(&self, job: &Job) -> bool {
        let fits = |operand| self.fits_buffer(Operand::bytes(slice::from_ref(operand), job.dtype));
        let case = &job.benchmark.case;
        case.inputs.iter().chain(&case.outputs).all(fits)
    }

    fn fits_buffer(&self, bytes: usize) -> bool {
        bytes as u64 <= self.client.properties().memory.max_page_size
    }

    /// Times each pass that the case has.
    pub fn run(&mut self, job: &Job) -> Result<Vec<Pass>> {
        self.device.memory_cleanup();
        self.label = job.label();
        let (case, device, client) = (
            &job.benchmark.case,
            self.device.clone(),
            self.client.clone(),
        );
        let random =
            |operand: &Operand, storage| data::random(operand, storage, job.dtype, &device);
        let ours = Version {
            name: "kindling".to_owned(),
            function: case.op.function(&device),
            inputs: case
                .inputs
                .iter()
                .map(|input| random(input, input.storage))
                .collect(),
            trains: true,
            is_on_host: false,
        };
        let on = KernelContext {
            launcher: Launcher::new(&client),
            client: &client,
            device: device.clone(),
        };
        let [forward_cost, backward_cost] = case.op.cost(&on, job.dtype);

        let expected = ours.function.apply(ours.inputs.clone());
        // An incoming gradient is laid out like its output, as it is in a real model.
        let like = |(operand, output): (&Operand, &AnyTensor)| {
            let channels_last = output.rank() == 4 && data::handle(output).strides()[1] == 1;
            random(
                operand,
                if channels_last {
                    Storage::ChannelsLast
                } else {
                    Storage::Dense
                },
            )
        };
        let incoming: Vec<_> = case
            .differentiable_outputs()
            .zip(&expected)
            .map(like)
            .collect();

        // Fusion skips work whose result is dropped unseen, so each result is held over a flush.
        let flush = || device.flush().expect("the device runs the benchmark");
        let infer = |version: &Version| {
            let _outputs = version.function.apply(version.inputs.clone());
            flush();
        };
        let unflushed: fn(&Version) =
            |version| drop(version.function.apply(version.inputs.clone()));
        let figures = self.measure_version("forward", &ours, infer, Some(unflushed));
        let mut forward = Pass::new("forward", forward_cost, figures);
        let mut stock = self.baselines_that_agree(job, &ours, expected, &mut forward)?;
        self.time_stock(&stock, &mut forward, infer, Some(unflushed));
        if job.benchmark.class == Class::Chart || incoming.is_empty() {
            return Ok(vec![forward]);
        }

        stock.retain(|version| version.trains && forward.stock.contains_key(&version.name));
        let time = |version: &Version| forward.stock[&version.name];
        let fastest = stock.iter().map(time).fold(f64::MAX, f64::min);
        stock.retain(|version| time(version) < HOPELESS * fastest);
        let mut passes = vec![forward];

        if let Some(kernels) = case
            .op
            .backward_kernels(&on, ours.inputs.iter().map(data::handle).collect())?
        {
            let incoming: Vec<_> = incoming.iter().map(data::handle).collect();
            kernels.launch(incoming.clone())?;
            let figures = self.measure("backward/kindling", || {
                drop(kernels.launch(incoming.clone()))
            });
            passes.push(Pass::new("backward", backward_cost, figures));
        }
        if self.options.no_peers {
            return Ok(passes);
        }

        let root = data::uniform(1, [0.0, 1.0], job.dtype, &device);
        let train = |version: &Version| {
            let leaves = data::leaves(&version.inputs, &case.inputs);
            let outputs = version.function.apply(leaves.clone());
            let _grads = seed::backward(&outputs, &incoming, &root);
            flush();
        };
        // Its bytes depend on what each version keeps for the backward pass, so it has no floor.
        let cost = Cost {
            bytes: 0,
            flops: forward_cost.flops + backward_cost.flops,
        };
        let figures = self.measure_version("train", &ours, train, None);
        let mut training = Pass::new("train", cost, figures);
        self.time_stock(&stock, &mut training, train, None);
        passes.push(training);
        Ok(passes)
    }

    /// The stock versions whose values agree with Kindling's. In f32, one must.
    fn baselines_that_agree(
        &self,
        job: &Job,
        ours: &Version,
        expected: Vec<AnyTensor>,
        forward: &mut Pass,
    ) -> Result<Vec<Version>> {
        if self.options.no_peers || self.options.no_stock {
            return Ok(Vec::new());
        }
        let allowed = match (job.dtype, job.entry.multiplies) {
            (DType::F32, false) => 1e-3,
            // A matmul may round through TF32.
            (DType::F32, true) => 1e-2,
            _ => 5e-2,
        };
        let mut baselines = job.benchmark.case.op.baselines(&self.device, job.dtype);
        baselines.retain(|baseline| self.options.convolutions || !baseline.is_convolution);
        let mut right = Vec::new();
        for baseline in baselines {
            if !self.fits_buffer(baseline.largest_tensor * job.dtype.size()) {
                let (label, name) = (&self.label, baseline.name);
                eprintln!("{label}: stock {name} is left out, as no buffer is large enough");
                continue;
            }
            let inputs = baseline.arrange(ours.inputs.clone());
            settle(&self.device);
            let Baseline {
                name,
                function,
                trains,
                is_on_host,
                ..
            } = baseline;
            let errors = || {
                function
                    .apply(inputs.clone())
                    .into_iter()
                    .zip(&expected)
                    .map(relative_error)
            };
            match self.attempt(|| errors().max_by(f32::total_cmp).unwrap_or(f32::NAN)) {
                Some(error) if error <= allowed => right.push(Version {
                    name,
                    function,
                    inputs,
                    trains,
                    is_on_host,
                }),
                Some(error) => {
                    eprintln!(
                        "{}: stock {name} is off by {error:.1e}, so it is not timed",
                        self.label
                    );
                    forward.wrong.push(name);
                }
                None => forward.failed.push(name),
            }
        }
        let confirmed = !right.is_empty() || job.dtype != DType::F32;
        ensure!(confirmed, "no stock version agrees with Kindling");
        Ok(right)
    }

    /// Times `call` on each version, and keeps all the figures of the fastest.
    fn time_stock(
        &mut self,
        stock: &[Version],
        pass: &mut Pass,
        call: impl Fn(&Version),
        unflushed: Option<fn(&Version)>,
    ) {
        let mut timed = Vec::new();
        for version in stock {
            let measure = || self.measure_version(pass.name, version, &call, unflushed);
            if let Ok(figures) = catch_unwind(AssertUnwindSafe(measure)) {
                pass.stock
                    .insert(version.name.clone(), figures.microseconds);
                timed.push(figures);
            } else {
                self.recover();
                pass.failed.push(version.name.clone());
            }
        }
        let by_time = |a: &Figures, b: &Figures| a.microseconds.total_cmp(&b.microseconds);
        pass.fastest_stock = timed.into_iter().min_by(by_time);
    }

    /// A stock version that panics should not cost the other figures of its case.
    fn attempt<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        catch_unwind(AssertUnwindSafe(work))
            .inspect_err(|_| self.recover())
            .ok()
    }

    /// Takes the error that a failed version may have left on the device.
    fn recover(&self) {
        if let Ok(Err(error)) = catch_unwind(AssertUnwindSafe(|| self.device.sync())) {
            eprintln!("{}: {error}", self.label);
        }
    }

    /// The figures of `call` on one version, whether Kindling or a baseline.
    fn measure_version(
        &mut self,
        pass: &str,
        version: &Version,
        call: impl Fn(&Version),
        unflushed: Option<fn(&Version)>,
    ) -> Figures {
        let flushed = || call(version);
        if version.is_on_host {
            return self.timer.on_host(flushed);
        }
        let figure = format!("{pass}/{}", version.name);
        let mut figures = self.measure(&figure, flushed);
        if let Some(unflushed) = unflushed {
            figures.microseconds =
                self.or_unflushed(&figure, figures.microseconds, flushed, || {
                    unflushed(version)
                });
        }
        figures
    }

    fn measure(&mut self, figure: &str, mut call: impl FnMut()) -> Figures {
        let (microseconds, clock_mhz) = self.time_with_clock(figure, &mut call);
        let peak_bytes = if self.options.no_peers {
            0
        } else {
            self.timer.peak_bytes(call)
        };
        Figures {
            microseconds,
            peak_bytes,
            clock_mhz,
        }
    }

    /// The time of `call`, and the core clock while it runs if that was asked for.
    pub fn time_with_clock(&mut self, figure: &str, mut call: impl FnMut()) -> (f64, Option<u32>) {
        let time = self.microseconds(figure, &mut call);
        let read = |clock: &CoreClock| clock.megahertz(|| self.timer.keep_busy(&mut call));
        (time, self.clock.as_ref().map(read))
    }

    /// The lower of `time`, which `flushed` took, and the time without a flush after each call.
    ///
    /// Fusion has no flush that does not block, so a short call is also timed without one,
    /// provided that it launches as many kernels that way: none is skipped or merged.
    fn or_unflushed(
        &mut self,
        figure: &str,
        time: f64,
        flushed: impl FnMut(),
        mut unflushed: impl FnMut(),
    ) -> f64 {
        if time >= FLUSH_BOUND
            || self.timer.launches(flushed) != self.timer.launches(&mut unflushed)
        {
            return time;
        }
        time.min(self.microseconds(&format!("{figure}/unflushed"), unflushed))
    }

    fn microseconds(&mut self, figure: &str, mut call: impl FnMut()) -> f64 {
        if self.options.rehearses {
            return self.timer.once(call);
        }
        let microseconds = self.timer.microseconds(&self.label, figure, &mut call);
        if self.options.profile {
            println!("{}/{figure}: {microseconds:.1} us", self.label);
            self.timer.print_kernels(&mut call);
            self.timer.mark(&format!("{}/{figure}", self.label), call);
        }
        microseconds
    }
}

/// The norm of the difference, over the norm of `expected`. A NaN gives infinity.
fn relative_error((actual, expected): (AnyTensor, &AnyTensor)) -> f32 {
    let [actual, expected] = [actual, expected.clone()].map(|tensor| {
        let len = tensor.shape().iter().product();
        tensor.cast(DType::F32).reshape(&[len]).float::<1>()
    });
    // Burn tunes its `sum` for each size, and some candidates give all the work to one thread.
    let sum = |terms: Tensor<1>| cumsum(terms, 0).slice(s![-1]).into_scalar::<f32>();
    let [of_difference, of_expected] =
        [actual - expected.clone(), expected].map(|tensor| sum(tensor.square()));
    let error = (of_difference / of_expected).sqrt();
    if error.is_nan() { f32::INFINITY } else { error }
}
