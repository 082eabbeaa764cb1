// The outputs of a run: named tensors, which can also be read as embeddings, text or audio.
#pragma once

#include <cmath>
#include <stallwatch/model_info.hpp>
#include <stallwatch/tensor.hpp>
#include <string_view>

namespace stallwatch {

using Embedding = std::vector<float>;

class Outputs {
 public:
  struct Named {
    std::string name;
    Tensor tensor;
  };

  // `mask` is the run's attention mask, if it had one.
  Outputs(std::vector<Named> tensors, std::vector<float> mask, const ModelInfo& model)
      : tensors_(std::move(tensors)),
        mask_(std::move(mask)),
        sample_rate_(model.sample_rate.value_or(0)),
        pools_first_token_(model.pools_first_token) {}

  [[nodiscard]] auto begin() const { return tensors_.begin(); }
  [[nodiscard]] auto end() const { return tensors_.end(); }
  [[nodiscard]] std::size_t size() const { return tensors_.size(); }
  const Tensor& operator[](std::size_t index) const { return tensors_.at(index).tensor; }
  const Tensor& operator[](std::string_view name) const {
    if (const Tensor* tensor = find(name)) return *tensor;
    detail::refuse(std::string(name), "the name of an output", "one that the run lacks");
  }

  // Returns an embedding for each item of the batch, from `sentence_embedding` or else the first output. Tokens are
  // mean-pooled under the mask, unless the model pools by its first token.
  [[nodiscard]] std::vector<Embedding> embeddings(bool normalize = true) const {
    const Tensor* pooled = find("sentence_embedding");
    const Tensor& tensor = pooled != nullptr ? *pooled : (*this)[std::size_t{0}];
    const std::vector<float> values = tensor.floats();
    if (values.empty()) return {};
    const auto items = static_cast<std::size_t>(tensor.shape().size() > 1 ? tensor.shape()[0] : 1);
    const auto tokens = static_cast<std::size_t>(tensor.shape().size() == 3 ? tensor.shape()[1] : 1);
    const std::size_t width = values.size() / items / tokens;
    std::vector<Embedding> all(items, Embedding(width));
    for (std::size_t item = 0; item < items; ++item) {
      float weights = 0;
      const std::size_t end = (item * tokens) + (pools_first_token_ ? 1 : tokens);
      for (std::size_t token = item * tokens; token < end; ++token) {
        const float weight = mask_.size() == items * tokens ? mask_[token] : 1;
        weights += weight;
        for (std::size_t i = 0; i < width; ++i) all[item][i] += weight * values[(token * width) + i];
      }
      const float divisor =
          normalize ? std::sqrt(std::inner_product(all[item].begin(), all[item].end(), all[item].begin(), 0.F))
                    : weights;
      for (float& value : all[item]) value /= std::max(divisor, 1e-12F);
    }
    return all;
  }
  [[nodiscard]] Embedding embedding(bool normalize = true) const { return embeddings(normalize).at(0); }

  // Returns the first string of the first output that has any.
  [[nodiscard]] std::string text() const {
    for (const Named& each : tensors_) {
      if (each.tensor.type() == STALLWATCH_STRING && each.tensor.size() > 0) return each.tensor.strings().front();
    }
    detail::refuse("outputs", "strings, or a vocabulary to read scores with", "numbers");
  }

  // Decodes one clip with greedy CTC: the likeliest token of each frame, without repeats and blanks. "|" is a space.
  [[nodiscard]] std::string text(const std::vector<std::string>& vocabulary, std::size_t blank = 0) const {
    const Tensor& tensor = (*this)[std::size_t{0}];
    if (vocabulary.empty() || tensor.shape().empty() ||
        static_cast<std::size_t>(tensor.shape().back()) != vocabulary.size())
      detail::refuse(tensors_.front().name, "a score for each of " + std::to_string(vocabulary.size()) + " tokens",
                     "another shape");
    const std::vector<float> scores = tensor.floats();
    std::string text;
    std::size_t last = blank;
    for (const float* frame = scores.data(); frame != scores.data() + scores.size(); frame += vocabulary.size()) {
      const auto token = static_cast<std::size_t>(std::max_element(frame, frame + vocabulary.size()) - frame);
      if (std::exchange(last, token) != token && token != blank)
        text += vocabulary[token] == "|" ? " " : vocabulary[token];
    }
    return text.erase(text.find_last_not_of(' ') + 1);
  }

  // Returns the first output as audio at the model's sample rate, which is 0 if unknown.
  [[nodiscard]] Audio audio() const { return {(*this)[std::size_t{0}].floats(), sample_rate_}; }

 private:
  [[nodiscard]] const Tensor* find(std::string_view name) const {
    const auto found = std::find_if(begin(), end(), [&](const Named& each) { return each.name == name; });
    return found != end() ? &found->tensor : nullptr;
  }

  std::vector<Named> tensors_;
  std::vector<float> mask_;
  int sample_rate_;
  bool pools_first_token_;
};

}  // namespace stallwatch
