#!/bin/bash
# A Megatron job with room for improvement. Try: pipetui plan examples/llama-70b.sh --gpu H100
#SBATCH --nodes=32
#SBATCH --gpus-per-node=8

export CUDA_DEVICE_MAX_CONNECTIONS=1
TP=${TP:-8}
PP=${PP:-4}

MODEL=(
  --num-layers 80 --hidden-size 8192 --ffn-hidden-size 28672
  --num-attention-heads 64 --group-query-attention --num-query-groups 8
  --swiglu --normalization RMSNorm --disable-bias-linear --untie-embeddings-and-output-weights
  --position-embedding-type rope --rotary-base 500000 --max-position-embeddings 8192
  --attention-dropout 0 --hidden-dropout 0
  --tokenizer-type NullTokenizer --vocab-size 128256
)
TRAINING=(
  --seq-length 8192 --micro-batch-size 1 --global-batch-size $((SLURM_NNODES * 8))
  --bf16 --cross-entropy-loss-fusion --lr 1.5e-4 --train-iters 1000 --mock-data
)
PARALLELISM=(
  --tensor-model-parallel-size "$TP" --pipeline-model-parallel-size "$PP"
  --use-distributed-optimizer --overlap-grad-reduce --overlap-param-gather
)
if [ "$TP" -gt 1 ]; then
  PARALLELISM+=(--sequence-parallel)
fi

srun torchrun --nnodes "$SLURM_NNODES" --nproc-per-node 8 \
  --rdzv-backend c10d --rdzv-endpoint "$(hostname):29500" \
  pretrain_gpt.py "${MODEL[@]}" "${TRAINING[@]}" "${PARALLELISM[@]}"
