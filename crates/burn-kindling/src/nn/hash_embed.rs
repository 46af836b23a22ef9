use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay, Param};
use burn::nn::Initializer;
use burn::tensor::{DType, Device, Int, Tensor, TensorData};

/// Configuration of a [`HashEmbed`] layer.
#[derive(Config, Debug)]
pub struct HashEmbedConfig {
    /// The rows in the table, which all features share.
    pub rows: usize,
    /// The width of one feature's vector.
    pub width: usize,
    /// The rows summed for each id.
    #[config(default = 4)]
    pub hashes: usize,
    /// Selects the hash functions. Saved weights mean nothing under another seed.
    #[config(default = 0)]
    pub seed: u32,
    /// How the table starts out.
    #[config(default = "Initializer::Uniform { min: -0.1, max: 0.1 }")]
    pub initializer: Initializer,
}

impl HashEmbedConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// If `hashes` is 0, or `rows` is 0 or does not fit an `i32`.
    pub fn init(&self, device: &Device) -> HashEmbed {
        let rows = self.rows;
        assert!(
            (1..=i32::MAX as usize).contains(&rows),
            "HashEmbed: `rows` must be from 1 to {}, not {rows}",
            i32::MAX
        );
        assert!(
            self.hashes > 0,
            "HashEmbed: `hashes` must be at least 1, not 0"
        );
        HashEmbed {
            weight: self.initializer.init([rows, self.width], device),
            hashes: self.hashes,
            seed: self.seed,
        }
    }
}

/// An embedding with no vocabulary. Each id is hashed to several rows of a small table, and those
/// are summed; two ids seldom share all their rows.
///
/// The lookup is Burn's `gather`, whose gradient on a GPU is summed in an order that varies.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct HashEmbed {
    /// The table, `[rows, width]`.
    pub weight: Param<Tensor<2>>,
    hashes: usize,
    seed: u32,
}

impl HashEmbed {
    /// Ids `[tokens, features]` to vectors `[tokens, features * width]`.
    ///
    /// An id is any 32-bit value; higher bits are ignored. Each feature hashes differently.
    pub fn forward(&self, ids: Tensor<2, Int>) -> Tensor<2> {
        let [tokens, features] = ids.dims();
        let [_, width] = self.weight.shape().dims();
        let lookups = tokens * features * self.hashes;
        let rows = self
            .rows(ids)
            .reshape([lookups, 1])
            .expand([lookups, width]);
        let vectors = self.weight.val().gather(0, rows);
        let by_id = vectors.reshape([tokens * features, self.hashes, width]);
        by_id.sum_dim(1).reshape([tokens, features * width])
    }

    /// The table rows that each id sums: `[tokens, features, hashes]`.
    ///
    /// The hash is part of a saved model, so it is the same on every backend and never changes.
    pub fn rows(&self, ids: Tensor<2, Int>) -> Tensor<3, Int> {
        let [_, features] = ids.dims();
        let [table_rows, _] = self.weight.shape().dims();
        let salts = (0..(features * self.hashes) as u32).map(|n| salt(self.seed, n) as i32);
        let salts = TensorData::new(salts.collect(), [1, features, self.hashes]);
        let salts = Tensor::<3, Int>::from_data(salts, (&ids.device(), DType::I32));

        let salted = ids.cast(DType::I32).unsqueeze_dim::<3>(2) + salts;
        let mixed = MULTIPLIERS.into_iter().fold(salted, |hash, multiplier| {
            let product = hash * multiplier as i32;
            // The mask undoes the sign extension of the shift.
            let high = product
                .clone()
                .bitwise_right_shift_scalar(16)
                .bitwise_and_scalar(0xffff);
            product.bitwise_xor(high)
        });
        mixed
            .bitwise_and_scalar(i32::MAX)
            .remainder_scalar(table_rows as i32)
    }
}

/// The multipliers of MurmurHash3's finaliser.
const MULTIPLIERS: [u32; 2] = [0x85eb_ca6b, 0xc2b2_ae35];

/// A well-spread constant for the `n`th hash function under `seed`.
fn salt(seed: u32, n: u32) -> u32 {
    let mix = |value: u32| {
        MULTIPLIERS.into_iter().fold(value, |hash, multiplier| {
            let product = hash.wrapping_mul(multiplier);
            product ^ (product >> 16)
        })
    };
    mix(mix(seed).wrapping_add(n + 1))
}

impl ModuleDisplay for HashEmbed {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let [rows, width] = self.weight.shape().dims();
        content
            .add("rows", &rows)
            .add("width", &width)
            .add("hashes", &self.hashes)
            .add("seed", &self.seed)
            .optional()
    }
}
