//! Comparing the ops with other libraries', through the scripts of `kindling-conformance`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::Args;

use crate::{DeviceOptions, shell, venv};

/// Pinned, since the checks record how these very versions behave. They need Python 3.11.
const PACKAGES: [&str; 4] = [
    "numpy==2.4.6",
    "onnx==1.24.0",
    "opencv-python-headless==5.1.0.95",
    "thinc==10.0.0",
];
const TORCH_IMPORTS: [&str; 2] = ["-c", "import numpy, safetensors, torch"];

#[derive(Args)]
pub struct ConformanceOptions {
    #[command(flatten)]
    device: DeviceOptions,

    /// A Python that has torch, numpy and safetensors [default: python3, if it has them]
    #[arg(long, value_name = "PYTHON")]
    torch: Option<String>,

    /// Also compare two real models, which downloads 360 MB. That Python needs transformers
    #[arg(long)]
    pretrained: bool,
}

pub fn run(options: &ConformanceOptions) -> Result<()> {
    let torch = find_torch(options.torch.as_deref())?;
    let has_transformers = |python: &Path| {
        shell::probe(&python.to_string_lossy(), &["-c", "import transformers"]).is_some()
    };
    let with_transformers = torch.as_deref().is_some_and(has_transformers);
    ensure!(
        with_transformers || !options.pretrained,
        "--pretrained needs `--torch PYTHON` to name a Python that has torch and transformers"
    );
    let python = venv::with_packages("conformance", &PACKAGES)?.join("python");
    let (build, on_runtime) = options.device.prepare()?;
    let examples = [
        "--example=conformance",
        "--example=embed",
        "--example=llama",
    ];
    shell::run(build.cargo(&["build"]).args(examples))?;
    let mut program = build.cargo(&["run", "--quiet", "--example", "conformance"]);
    program.envs(on_runtime);

    // Both run before either's failure is reported.
    let pinned = compare(&python, "thinc,onnx,opencv", &program);
    let Some(torch) = torch else {
        eprintln!(
            "xtask: NOT COMPARED with PyTorch: python3 lacks torch, numpy or safetensors. \
             `--torch PYTHON` names one that has them"
        );
        return pinned;
    };
    let libraries = match (with_transformers, options.pretrained) {
        (true, true) => "pytorch,transformers,pretrained",
        (true, false) => "pytorch,transformers",
        (false, _) => {
            eprintln!("xtask: NOT COMPARED with transformers, which that Python lacks");
            "pytorch"
        }
    };
    let import_pyg = ["-c", "import torch_geometric"];
    let libraries = if shell::probe(&torch.to_string_lossy(), &import_pyg).is_some() {
        format!("{libraries},pyg")
    } else {
        eprintln!("xtask: NOT COMPARED with PyTorch Geometric, which that Python lacks");
        libraries.to_owned()
    };
    pinned.and(compare(&torch, &libraries, &program))
}

/// PyTorch is too large to install unasked. One that is named must work.
fn find_torch(named: Option<&str>) -> Result<Option<PathBuf>> {
    let python = named.unwrap_or("python3");
    let works = shell::probe(python, &TORCH_IMPORTS).is_some();
    ensure!(
        works || named.is_none(),
        "`{python}` cannot import torch, numpy and safetensors"
    );
    Ok(works.then(|| python.into()))
}

/// Runs the script, which starts `program` in its own environment.
fn compare(python: &Path, libraries: &str, program: &Command) -> Result<()> {
    let mut script = shell::command(python);
    script.args([
        "crates/kindling-conformance/scripts/compare.py",
        libraries,
        "--",
    ]);
    script.arg(program.get_program()).args(program.get_args());
    shell::copy_variables(program, &mut script);
    shell::run(&mut script)
}
