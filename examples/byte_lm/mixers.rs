//! The layers that `--mixer` chooses among.

use burn::module::ModuleDisplay;
use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn_kindling::nn::{
    GatedDeltaNet, GatedDeltaNetConfig, GatedDeltaNetState, KvCache, Mamba, Mamba2, Mamba2Config,
    Mamba2State, MambaConfig, MambaState, MinGru, MinGruConfig, PackedAttention,
    PackedAttentionConfig, RotaryConfig,
};
use burn_kindling::{Segments, linear, segment_last};

use super::model::Sizes;

const ROTARY_BASE: f64 = 10_000.0;

/// A layer whose result for a row depends on the rows up to it, in the same segment.
pub trait Mixer: Module + ModuleDisplay + 'static {
    /// All that it keeps of the rows so far.
    type State;

    fn new(sizes: &Sizes, device: &Device) -> Self;

    /// Goes on from `state`, or starts each segment afresh.
    fn mix_after(
        &self,
        x: Tensor<2>,
        segments: &Segments,
        state: Option<Self::State>,
    ) -> (Tensor<2>, Self::State);

    /// For training and scoring, which need no state.
    fn mix(&self, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        self.mix_after(x, segments, None).0
    }
}

impl Mixer for Mamba {
    type State = MambaState;

    fn new(sizes: &Sizes, device: &Device) -> Self {
        MambaConfig::new(sizes.width).init(device)
    }

    fn mix_after(
        &self,
        x: Tensor<2>,
        segments: &Segments,
        state: Option<Self::State>,
    ) -> (Tensor<2>, Self::State) {
        self.forward(x, segments, state)
    }
}

impl Mixer for Mamba2 {
    type State = Mamba2State;

    fn new(sizes: &Sizes, device: &Device) -> Self {
        let (config, dim) = (Mamba2Config::new(sizes.width), sizes.head_dim());
        config.with_head_dim(dim).with_d_state(dim).init(device)
    }

    fn mix_after(
        &self,
        x: Tensor<2>,
        segments: &Segments,
        state: Option<Self::State>,
    ) -> (Tensor<2>, Self::State) {
        self.forward(x, segments, state)
    }
}

impl Mixer for GatedDeltaNet {
    type State = GatedDeltaNetState;

    fn new(sizes: &Sizes, device: &Device) -> Self {
        GatedDeltaNetConfig::new(sizes.width, sizes.heads)
            .with_key_dim(sizes.head_dim())
            .with_value_dim(sizes.head_dim())
            .init(device)
    }

    fn mix_after(
        &self,
        x: Tensor<2>,
        segments: &Segments,
        state: Option<Self::State>,
    ) -> (Tensor<2>, Self::State) {
        self.forward(x, segments, state)
    }
}

/// A minimal GRU that is twice as wide as the rows, as the Mambas are, and a linear layer.
#[derive(Module, Debug)]
pub struct Gru {
    gru: MinGru,
    output: Linear,
}

impl Gru {
    fn read_out(&self, states: Tensor<2>) -> Tensor<2> {
        linear(states, self.output.weight.val(), None)
    }
}

impl Mixer for Gru {
    type State = Tensor<2>;

    fn new(&Sizes { width, .. }: &Sizes, device: &Device) -> Self {
        let output = LinearConfig::new(2 * width, width).with_bias(false);
        Self {
            gru: MinGruConfig::new(width, 2 * width).init(device),
            output: output.init(device),
        }
    }

    fn mix_after(
        &self,
        x: Tensor<2>,
        segments: &Segments,
        state: Option<Self::State>,
    ) -> (Tensor<2>, Self::State) {
        let states = self.gru.forward_packed(x, segments, state);
        (
            self.read_out(states.clone()),
            segment_last(states, segments),
        )
    }

    fn mix(&self, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        self.read_out(self.gru.forward_packed(x, segments, None))
    }
}

impl Mixer for PackedAttention {
    type State = KvCache;

    fn new(sizes: &Sizes, device: &Device) -> Self {
        PackedAttentionConfig::new(sizes.width, sizes.heads)
            .with_causal(true)
            .with_bias(false)
            .with_rotary(Some(RotaryConfig::new(ROTARY_BASE)))
            // A long sample then looks no further back than training did.
            .with_window(Some([sizes.context - 1, 0]))
            .init(device)
    }

    fn mix_after(
        &self,
        x: Tensor<2>,
        segments: &Segments,
        state: Option<Self::State>,
    ) -> (Tensor<2>, Self::State) {
        let mut cache = state.unwrap_or_else(|| KvCache::new(segments.len()));
        cache.advance(segments);
        (self.forward_cached(x, &mut cache), cache)
    }

    fn mix(&self, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        self.forward(x, segments)
    }
}
