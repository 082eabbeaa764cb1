"""The jobs in jobs/, and the advice that each should get. The labels are model-labelled."""

from __future__ import annotations

# A pattern that the advice must match. The advice is every remedy and fix, and the function that each finding blames.
ADVICE = {
    "augment_in_loop": r"num_workers=[1-9]",
    "lightning_one_worker": r"num_workers=[2-9]",
    "trainer_no_workers": r"dataloader_num_workers=[1-9]",
    "scoring_no_workers": r"num_workers=[1-9]",
    "short_epochs": r"persistent_workers=True",
    "one_torch_thread": r"set_num_threads\([2-9]",
    "one_onnx_thread": r"intra_op_num_threads ?= ?[2-9]",
    "one_blas_thread": r"OMP_NUM_THREADS=[2-9]",
    "many_torch_threads": r"set_num_threads\([12]\)",
    "many_onnx_threads": r"intra_op_num_threads ?= ?[12]\b",
    "pools_in_workers": r"worker_threads",
    "pinned_pool": r"sched_setaffinity",
    "accelerate_anomaly": r"detect_anomaly",
    "lightning_anomaly": r"Trainer\(detect_anomaly=False",
    "traced_pipeline": r"settrace",
    "tracemalloc_left_on": r"tracemalloc",
    "profiler_left_on": r"torch\.profiler",
    "collect_each_step": r"gc\.collect",
    "trainer_padding": r"trim_padding",
    "embedding_padding": r"trim_padding",
    "needless_checkpointing": r"gradient_checkpointing",
    "eager_attention": r"sdpa",
    "recompiles": r"dynamic=True",
    "trainer_evaluates_often": r"eval_steps",
    "lightning_saves_often": r"every_n_train_steps",
    "histograms_each_step": r"in log_weights",
    "resume_by_skipping": r"StatefulDataLoader",
    "history_rewritten": r"in save_history",
    "small_queue": r"maxsize|capacity",
    "few_download_threads": r"max_workers|download\.replicas",
}
