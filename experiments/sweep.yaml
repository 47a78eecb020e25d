# A W&B sweep over κ, ρ and the learning rate, about the values of unrolled.yaml. See docs/training.md.
program: deepphasecut
command: ["${env}", "${program}", train, --data=photos, --model=unrolled, "${args}"]
project: deepphasecut
method: bayes
run_cap: 20
metric: {name: val/psnr_aligned/H, goal: maximize}
parameters:
  loss.kappa: {distribution: log_uniform_values, min: 0.1, max: 10}
  loss.rho: {distribution: log_uniform_values, min: 0.05, max: 5}
  optimizer.lr: {distribution: log_uniform_values, min: 0.0003, max: 0.006}
