#include "analysis/training/rules.hpp"

namespace stallwatch {

const SettingNames& setting_names(const Loop& loop) {
  static constexpr SettingNames kPlain{.workers = "num_workers",
                                       .persistent_workers = "persistent_workers=True",
                                       .save_less = "Save less often",
                                       .evaluate_less = "Evaluate less often",
                                       .accumulate = "accumulate gradients under no_sync()"};
  static constexpr SettingNames kTrainers{.workers = "dataloader_num_workers",
                                          .persistent_workers = "dataloader_persistent_workers=True",
                                          .save_less = "Save less often (raise save_steps)",
                                          .evaluate_less = "Evaluate less often (raise eval_steps)",
                                          .accumulate = "raise gradient_accumulation_steps"};
  static constexpr SettingNames kAccelerates{.workers = kPlain.workers,
                                             .persistent_workers = kPlain.persistent_workers,
                                             .save_less = kPlain.save_less,
                                             .evaluate_less = kPlain.evaluate_less,
                                             .accumulate = kTrainers.accumulate};
  static constexpr SettingNames kLightnings{
      .workers = kPlain.workers,
      .persistent_workers = kPlain.persistent_workers,
      .save_less = "Save less often (ModelCheckpoint's every_n_train_steps or every_n_epochs)",
      .evaluate_less = "Evaluate less often (val_check_interval, check_val_every_n_epoch)",
      .accumulate = "raise accumulate_grad_batches"};
  static constexpr SettingNames kUltralytics{.workers = "workers",
                                             .persistent_workers = kPlain.persistent_workers,
                                             .save_less = "Save less often (save_period, or save=False)",
                                             .evaluate_less = "Evaluate less often (val=False)",
                                             .accumulate = "raise batch"};
  const std::string framework = loop.setting("framework");
  if (framework == "transformers") return kTrainers;
  if (framework == "accelerate") return kAccelerates;
  if (framework == "lightning") return kLightnings;
  return framework == "ultralytics" ? kUltralytics : kPlain;
}

}  // namespace stallwatch
