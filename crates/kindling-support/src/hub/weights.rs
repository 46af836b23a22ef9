//! Moving weights between a module and safetensors files that have PyTorch's names and layouts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use burn::module::Module;
use burn::store::burn_pack::Tensor;
use burn::store::{
    ApplyError, BurnToPyTorchAdapter, FloatCastAdapter, ModuleAdapter, ModuleContext,
    ModuleSnapshot, ModuleStore, PyTorchToBurnAdapter, SafetensorsStore,
};
use burn::tensor::DType;
use serde::Deserialize;

use super::ModelFolder;
use crate::storage;

/// The file that holds a model's weights, unless they are split between several.
pub const WEIGHTS_FILE: &str = "model.safetensors";
const INDEX_FILE: &str = "model.safetensors.index.json";

/// The path of each layer that has parameters: in our module, and then in the files. `#` stands for
/// the number of a block.
#[derive(Clone, Copy)]
pub struct Names(pub &'static [[&'static str; 2]]);

impl Names {
    /// Writes the weights of `module` under the files' names.
    pub fn save(self, module: &impl Module, path: &Path) -> Result<()> {
        let mut store = SafetensorsStore::from_file(path)
            .with_to_adapter(BurnToPyTorchAdapter.chain(self))
            .clear_metadata()
            .metadata("format", "pt")
            .overwrite(true);
        let saved = module.save_into(&mut store);
        saved.with_context(|| format!("cannot write {}", path.display()))
    }

    fn ours(self, theirs: &str) -> Option<String> {
        self.0
            .iter()
            .find_map(|[to, from]| rename(theirs, from, to))
    }

    fn theirs(self, ours: &str) -> String {
        let name = self.0.iter().find_map(|[from, to]| rename(ours, from, to));
        let name = name.expect("the table has every layer of the module");
        name.replace(".gamma", ".weight").replace(".beta", ".bias")
    }
}

impl ModuleAdapter for Names {
    fn adapt(&self, mut tensor: Tensor, _context: ModuleContext<'_>) -> Tensor {
        tensor.name = self.theirs(&tensor.name);
        tensor
    }

    fn clone_box(&self) -> Box<dyn ModuleAdapter> {
        Box::new(*self)
    }
}

/// The name of a parameter of the layer `from`, in the layer `to`.
fn rename(name: &str, from: &str, to: &str) -> Option<String> {
    let (layer, parameter) = name.rsplit_once('.')?;
    let number = layer.split('.').find(|part| part.parse::<usize>().is_ok());
    let numbered = |path: &str| path.replace('#', number.unwrap_or_default());
    (numbered(from) == layer).then(|| format!("{}.{parameter}", numbered(to)))
}

/// The tensors of a model's files, each of which is read only when it is loaded.
pub struct Weights {
    shown: String,
    files: Vec<PathBuf>,
    /// The tensors, by their names in the files.
    pub tensors: BTreeMap<String, Tensor>,
}

#[derive(Default, Deserialize)]
struct Index {
    /// The file of each tensor.
    weight_map: BTreeMap<String, String>,
}

impl Weights {
    /// Opens the one file of weights, or all those that an index lists.
    pub fn open(folder: &ModelFolder) -> Result<Self> {
        let (shown, names) = if folder.optional_file(WEIGHTS_FILE)?.is_some() {
            (WEIGHTS_FILE, BTreeSet::from([WEIGHTS_FILE.to_owned()]))
        } else {
            let index: Index = folder.json_or_default(INDEX_FILE)?;
            (INDEX_FILE, index.weight_map.into_values().collect())
        };
        ensure!(
            !names.is_empty(),
            "{} does not exist, and weights are read only from safetensors",
            folder.show(WEIGHTS_FILE)
        );
        let (mut files, mut tensors) = (Vec::new(), BTreeMap::new());
        for name in names {
            let path = folder.file(&name)?;
            let mut store = SafetensorsStore::from_file(&path);
            let found = store.get_all_tensors();
            let found = found.with_context(|| format!("cannot read {}", folder.show(&name)))?;
            tensors.extend(found.clone());
            files.push(path);
        }
        Ok(Self {
            shown: folder.show(shown),
            files,
            tensors,
        })
    }

    /// The CRC-32 of each file.
    pub fn checksums(&self) -> Result<Vec<u32>> {
        self.files
            .iter()
            .map(|path| storage::checksum(path))
            .collect()
    }

    /// Gives `module` these weights, as f32. The two must have just the same tensors, since one that
    /// is left over belongs to a part of the model that would not be run.
    pub fn load<M: Module>(self, mut module: M, names: Names) -> Result<M> {
        let Self { shown, tensors, .. } = self;
        let spare = |name| format!("{shown} holds `{name}`, for which the model has no place");
        let mut renamed = Vec::new();
        for (name, mut tensor) in tensors {
            tensor.name = names.ours(&name).with_context(|| spare(name))?;
            renamed.push(tensor);
        }
        let adapter = PyTorchToBurnAdapter.chain(FloatCastAdapter::to(DType::F32));
        let loaded = module.apply(renamed, None, Some(Box::new(adapter)), false);
        match loaded.errors.first() {
            Some(ApplyError::ShapeMismatch { path, .. }) => bail!(
                "{shown}: `{}` does not have the shape that the config gives it",
                names.theirs(path)
            ),
            Some(error) => bail!("{shown}: {error}"),
            None => {}
        }
        if let Some((path, _)) = loaded.missing.first() {
            bail!("{shown} lacks `{}`", names.theirs(path));
        }
        match loaded.unused.first() {
            Some(path) => bail!(spare(names.theirs(path))),
            None => Ok(module),
        }
    }
}
