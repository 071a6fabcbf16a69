# What to run. Try a change without editing this file: dvc exp run -S k=3

# digits, office_caltech10, office_caltech10_decaf6, office_caltech10_surf, imageclef,
# office31, office_home, office_home_resnet50, visda
datasets: [digits]
# closed, partial (classes only in the source), open (only in the target), universal (both).
# Each data set runs those that it has a class split for.
settings: [closed, universal]
# nn, ncp, mncp, jda, capls and spl run in closed and partial;
# cpr, threshold, ovanet, consensus, uan, cmu, dcc, ros, dance and glc in every setting.
# Your own is module:Class, with its params in a block of the class's name.
methods: [nn, ncp, mncp, cpr, spl, threshold, consensus]
seeds: [0, 1, 2]  # or how many

# Your own data, to name in `datasets`: {shop: {source: catalogue_photos, target: shop_camera}}
# `classes` describes the source's classes, or stands in for it: {pets: {classes: [cat, dog], target: pets}}
# `answers` names a file of labels that you know: {shop: {..., answers: run/answers.csv}}
own: {}
# Your own benchmark, to name in `datasets`: a folder of domain/class/image, as in {birds: {root: bird_images}},
# or a folder, list or feature file for each domain: {birds: {domains: {photo: p.txt, drawing: d.npz}}}
benchmarks: {}
# Limit a data set to some domains: {office_caltech10_decaf6: [dslr, webcam]}
domains: {}
# Add or replace a class split, by names or by counts in alphabetical order:
# {office31: {open: {shared: 10, target_only: 21}}}
# With a seed, the counts are of classes drawn at random: {birds: {open: {shared: 5, target_only: 5, seed: 0}}}
splits: {}

# resnet50, decaf6, dinov2-small, dinov2-base, siglip-base, any timm name,
# or a Hugging Face model by its name or folder. Published features ignore it.
# A list compares several: [resnet50, siglip-base]
backbone: resnet50
# Local weights in place of the published ones: {resnet50: path/to/model.safetensors}
weights: {}
features:
  image_size: null  # pixels that the backbone sees; null is a Hugging Face model's own, otherwise 224
  crop: null  # true crops the centre, false keeps the edges; null is a Hugging Face model's own, otherwise true
  precision: auto  # fp32, bf16, or auto: bf16 where the hardware has it
  view_pairs: 1  # weak and strong views an image, for CPR; 0 perturbs the features instead

# mNCP
k: 5  # prototypes a class
iterations: 5  # easy-to-hard rounds

cpr:
  steps: 2000  # warm-up included
  warmup: 1000  # i_w; 0 is an ablation of Table 5
  batch_size: 36  # from each domain
  learning_rate: 0.01  # of the points, at the first step
  lam: 0.1  # lambda, Eqs. 9 and 14
  alpha: 0.99  # momentum of the thresholds, Eqs. 11 and 12
  # Not in the paper:
  temperature: 0.05  # divides the cosines between features and points
  dimensions: 128  # train in this many leading axes of the features; 0 keeps all
  start: data  # class means, and clusters of the target's far half; or random
  start_length: 3.0  # of the points at first; longer points turn more slowly
  exchange_kl: false  # KL(weak || strong) in place of Eq. 10
  perturbation: 0.5  # with no image views, the share of features that a strong view drops
  # The other ablations of Table 5:
  split_loss: true  # Eq. 8
  consistency_criterion: true  # select only where both classifiers agree (known) or differ (unknown)
  threshold_criterion: true  # select only above the moving thresholds

# CPR with the backbone trained too, as in the paper. It wants a GPU.
finetune:
  enabled: false  # true trains the backbone in the cpr stage
  steps: 10000  # in place of cpr.steps
  backbone_rate: 0.001  # cpr.learning_rate stays that of the points
  last_blocks: 0  # train only this many; 0 is the whole backbone
  compile: false  # torch.compile with CUDA graphs; worth it on a GPU

consensus:
  allow_unknown: true  # false if every target image belongs to a source class
  dimensions: 256  # of the joint PCA
  max_anchors: 5000  # rows of each domain to adapt on; the others follow their nearest anchors
  copy_distance: 0.05  # rows closer than this share of the squared distance within a class count once
  neighbours: 12  # that each target row is averaged with
  sharpness: 4.0  # how fast a link weakens as a neighbour falls behind the closest
  own_weight: 0.4  # of a row itself, beside its neighbours
  rounds: 4  # of easy-to-hard self-training
  inertia: 0.3  # how far the shift is held to its first estimate, which uses no labels
  size_weight: 0.35  # of the class sizes in a score
  evenness: 0.75  # class sizes more even than this are evened out; others are believed
  name_weight: 0.09  # of a fully trusted class name in a score
  temperature: 0.08  # the difference of cosines that makes one class e times as likely as another
  reach: 20  # how many links the evidence for a class travels
  stray_match: 0.55  # a later row is unknown if all it matches is under this share of the usual match
  clusterings: 16  # groupings of the unknown rows that are tried

jda:
  dimensions: 30  # of the subspace
  regularisation: 1.0  # lambda
  rounds: 10  # times that the pseudo-labels are renewed

capls:
  dimensions: 128  # of the subspace
  rounds: 10  # projections learnt

spl:
  pca_dimensions: 512  # of the joint PCA
  dimensions: 128  # of the subspace
  rounds: 11  # projections learnt

ovanet:
  steps: 1000  # of SGD
  batch_size: 36  # from each domain
  learning_rate: 0.01  # at the first step
  entropy_weight: 0.1  # of the one-vs-all heads' entropy on the target

# The deep baselines have their authors' values for Office-31, except where a comment gives those.
uan:
  steps: 10000  # of SGD; the authors take 20000
  batch_size: 36  # from each domain
  learning_rate: 0.001  # at the first step
  threshold: -0.5  # unknown if likeness to the source, less the scaled entropy, is below this
  width: 64  # of the discriminators; the authors' is 1024
  dimensions: 256  # train in this many leading axes of the features; 0 keeps all, as the authors do

cmu:
  warmup: 1000  # steps through the five extra heads
  rounds: 4  # the authors take 20
  ensemble_steps: 500  # a round, of the extra heads alone
  steps: 1000  # a round, of the rest
  batch_size: 32  # from each domain
  learning_rate: 0.01  # at the first step
  adversary_weight: 0.5  # of the domain loss
  threshold: 0.5  # unknown if the extra heads' sureness, scaled over the target, is below this
  width: 64  # of the discriminator; the authors' is 1024
  dimensions: 128  # leading axes; 0 keeps all, as the authors do

dcc:
  steps: 3000  # of SGD
  interval: 200  # steps between clusterings
  batch_size: 36  # of random source rows
  learning_rate: 0.001  # at the first step
  discrepancy_weight: 0.1  # of the contrastive domain discrepancy
  restarts: 1  # of each k-means; the authors take 10
  dimensions: 512  # leading axes; 0 keeps all, as the authors do

# It needs images, to rotate them.
ros:
  epochs: 80  # of each stage
  batch_size: 32  # from each domain
  learning_rate: 0.003  # at the first step
  rotation_weight: 3.0  # of the rotation loss
  entropy_weight: 0.1  # of the entropy on the target images that seem known
  width: 32  # of each class's branch of the rotation head; the authors' is 256
  dimensions: 256  # leading axes; 0 keeps all, as the authors do

dance:
  steps: 10000  # of SGD
  batch_size: 36  # from each domain
  learning_rate: 0.01  # at the first step
  target_weight: 0.05  # of the neighbourhood and separation losses
  margin: 0.5  # entropies this near the threshold are left alone
  temperature: 0.05  # divides the cosines

glc:
  source_epochs: 50  # before the target is seen
  source_rate: 0.01  # their learning rate, at the first step
  epochs: 50  # on the target
  learning_rate: 0.001  # on the target, at the first step
  batch_size: 64  # of either domain
  label_weight: 0.3  # eta, of the pseudo-labels' loss
  neighbours: 4  # whose mean prediction a row is drawn to
  threshold: 0.55  # unknown above this share of the largest entropy
  interval: 5  # epochs between renewals of the pseudo-labels; the authors' is 1
  map_rows: 1000  # that t-SNE maps, to count the target's classes; the authors map all
  dimensions: 512  # leading axes; 0 keeps all, as the authors do

# Ablations and sweeps to run on each data set that has their setting. Any of:
# ablations, k, iterations, lam, warmup, unknown_classes
studies: []
sweeps:
  k: [1, 2, 3, 5, 8, 12, 20, 50]  # mNCP's Figure 5a
  iterations: [1, 2, 3, 5, 8, 12, 20]  # mNCP's Figure 5b
  lam: [0.01, 0.05, 0.1, 0.5, 1.0]  # CPR's Figure 5a
  warmup: [250, 500, 1000, 2000]  # the steps after the warm-up stay as many
  unknown_classes: [0.2, 0.4, 0.6, 0.8, 1.0]  # shares of the universal split's target-only classes

# Formats of the papers' tables to write in metrics/tables: markdown, csv, latex, html (with figures).
# `make tables` asks for all.
tables: []

# Where the work runs. Changing these redoes no work.
compute:
  device: auto  # cpu, cuda, cuda:1, or auto: CUDA when present
  workers: 0  # processes for the task grid; 0 is one a core, or one a GPU for fine-tuning
  ray_address: null  # host:port, or auto: run the grid and extraction on that Ray cluster
  checkpoint_seconds: 60  # between a fine-tuning's checkpoints
