//! From an op's name to its function. Inputs and settings are named as its arguments are.

use anyhow::{Result, bail};
use burn::module::Param;
use burn::optim::GradientsParams;
use burn::tensor::Tensor;
use burn_kindling::optim::FusedAdamWConfig;
use burn_kindling::*;

use crate::call::Call;
use crate::layers;

pub fn run(op: &str, call: &mut Call) -> Result<()> {
    match op.split_once('.') {
        Some(("nn", layer)) => layers::run(layer, call),
        Some(("ragged", op)) => ragged(op, call),
        _ => fixed_rank(op, call),
    }
}

fn ragged(op: &str, call: &mut Call) -> Result<()> {
    let segments = &call.segments()?;
    if op == "unpad" {
        let y = unpad(call.input("x")?, segments);
        return call.finish(y);
    }
    let x = call.input::<2>("x")?;
    let y = match op {
        "seq2col" => seq2col(x, segments, call.setting("window")?),
        "sum" => segment_sum(x, segments),
        "mean" => segment_mean(x, segments),
        "max" => segment_max(x, segments),
        "min" => segment_min(x, segments),
        "first" => segment_first(x, segments),
        "last" => segment_last(x, segments),
        "broadcast" => segment_broadcast(x, segments),
        "softmax" => segment_softmax(x, segments),
        "window_linear" => {
            window_linear(x, call.input("weight")?, segments, call.setting("window")?)
        }
        "embedding_bag" => {
            let (ids, mode) = (call.ids(x.dims()[0])?, call.setting("mode")?);
            match call.optional("weights")? {
                Some(weights) => weighted_embedding_bag(x, &ids, weights, segments, mode),
                None => embedding_bag(x, &ids, segments, mode),
            }
        }
        "max_with_indices" => {
            return call.finish_with_indices(segment_max_with_indices(x, segments));
        }
        "min_with_indices" => {
            return call.finish_with_indices(segment_min_with_indices(x, segments));
        }
        "pad" => {
            call.keep("mask", padding_mask(segments, segments.longest()).int());
            let options = PadOptions::new().with_value(call.setting("value")?);
            return call.finish(pad(x, segments, options));
        }
        _ => bail!("there is no op `ragged.{op}`"),
    };
    call.finish(y)
}

fn fixed_rank(op: &str, call: &mut Call) -> Result<()> {
    match op {
        "im2col" => {
            let y = im2col(call.input("x")?, call.setting("options")?);
            call.finish(y)
        }
        "col2im" => {
            let x = call.input("x")?;
            call.finish(col2im(x, call.setting("size")?, call.setting("options")?))
        }
        "activation_norm" => {
            let y = activation_norm(
                call.input("x")?,
                call.input("bias")?,
                call.input("gamma")?,
                call.input("beta")?,
                call.optional("residual")?,
                NormOptions::new(call.setting("activation")?),
            );
            call.finish(y)
        }
        "adamw" => adamw(call),
        _ => match call.array("x")?.shape.len() {
            1 => any_rank::<1>(op, call),
            2 => any_rank::<2>(op, call),
            3 => any_rank::<3>(op, call),
            4 => any_rank::<4>(op, call),
            rank => bail!("this program takes ranks 1 to 4, not {rank}"),
        },
    }
}

fn any_rank<const D: usize>(op: &str, call: &mut Call) -> Result<()> {
    if op == "scan" && call.array("x")?.dtype.dtype().is_int() {
        let y = scan(call.ints::<D>("x")?, call.setting("op")?, along(call)?);
        call.keep("y", y);
        return Ok(());
    }
    let x = call.input::<D>("x")?;
    let y = match op {
        "mish" => match call.setting("threshold")? {
            Some(threshold) => mish_with_threshold(x, threshold),
            None => mish(x),
        },
        "maxout" => maxout(x, call.setting("pieces")?),
        "maxout_with_indices" => {
            return call.finish_with_indices(maxout_with_indices(x, call.setting("pieces")?));
        }
        "scan" => scan(x, call.setting("op")?, along(call)?),
        "linear_recurrence" => {
            let (gates, initial) = (call.input("gates")?, call.optional("initial")?);
            linear_recurrence(gates, x, initial, along(call)?)
        }
        "gated_recurrence" => {
            let (logits, initial) = (call.input("logits")?, call.optional("initial")?);
            gated_recurrence(logits, x, initial, along(call)?)
        }
        "tall_linear" => tall_linear(x, call.input("weight")?),
        "affine" => affine(x, call.setting("alpha")?, call.setting("beta")?),
        "pairwise" => {
            let (y, op) = (call.input("other")?, call.setting("op")?);
            match call.setting("then")? {
                Some(then) => pairwise_scalar(x, y, op, then, call.setting("scalar")?),
                None => pairwise(x, y, op),
            }
        }
        "scale_bias" => match call.array("scale").or(call.array("bias"))?.shape.len() {
            1 => scale_or_bias::<D, 1>(x, call)?,
            2 => scale_or_bias::<D, 2>(x, call)?,
            3 => scale_or_bias::<D, 3>(x, call)?,
            rank => bail!("this program takes parameters of ranks 1 to 3, not {rank}"),
        },
        _ => bail!("there is no op `{op}`"),
    };
    call.finish(y)
}

fn along(call: &Call) -> Result<ScanOptions> {
    let options: ScanOptions = call.setting("options")?;
    Ok(match call.setting::<Option<Vec<usize>>>("lengths")? {
        Some(_) => options.with_segments(&call.segments()?),
        None => options,
    })
}

fn scale_or_bias<const D: usize, const P: usize>(
    x: Tensor<D>,
    call: &mut Call,
) -> Result<Tensor<D>> {
    let dim: isize = call.setting("dim")?;
    let parameters = (call.optional::<P>("scale")?, call.optional::<P>("bias")?);
    Ok(match parameters {
        (Some(factor), Some(added)) => scale_bias(x, factor, added, dim),
        (Some(factor), None) => scale(x, factor, dim),
        (None, Some(added)) => bias(x, added, dim),
        (None, None) => bail!("no input `scale` or `bias`"),
    })
}

/// `x` after one step for each entry of `gradients`.
fn adamw(call: &mut Call) -> Result<()> {
    let config: Option<FusedAdamWConfig> = call.setting("config")?;
    let mut optimizer = config.unwrap_or_else(FusedAdamWConfig::new).init();
    let rate: f64 = call.setting("rate")?;
    let mut weight = Param::from_tensor(call.input::<2>("x")?);
    for gradient in call.input::<3>("gradients")?.iter_dim(0) {
        let grads = (weight.val() * gradient.squeeze_dim(0)).sum().backward();
        let grads = GradientsParams::from_grads(grads, &weight);
        weight = optimizer.step(rate, weight, grads);
    }
    call.finish(weight.val())
}
