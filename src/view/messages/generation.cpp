// Messages about what slows a job that generates text.
#include "view/messages/messages.hpp"

namespace stallwatch {
namespace {

std::string describe_decoding(const GenerationReport& generation) {
  const GenerationTotals& row = generation.steady;
  return std::format("A decoding step takes {} for {}.", format_milliseconds(generation.inter_token_p50_ms.value_or(0)),
                     format_count(std::llround(ratio(row.decode_sequences, row.decode_steps)), "sequence"));
}

}  // namespace

Explanation explain_small_batch(const Finding& /*finding*/, const Report& report) {
  const GenerationReport& generation = report.generation.value();
  return {std::format("Generation takes {} at a time, and could serve many more at once.",
                      format_count(std::llround(generation.batch_size.value_or(1)), "prompt")),
          std::format("{} It reads all the weights, however few sequences it has. {} came one after another.",
                      describe_decoding(generation), format_count(generation.requests, "request")),
          report.server ? "Collect waiting requests into one call of generate, or serve with continuous batching."
          : find_value(report.run.settings, "uses_pipeline")
              ? R"(Give the pipeline a list of inputs and batch_size. A decoder-only model's tokenizer then needs a )"
                R"(pad token and padding_side="left".)"
              : R"(If the prompts do not depend on each other, pass several to each call, padded with )"
                R"(padding_side="left".)"};
}

Explanation explain_no_kv_cache(const Finding& /*finding*/, const Report& report) {
  const GenerationReport& generation = report.generation.value();
  return {"The KV cache is off, so each token computes the whole sequence again.",
          std::format("{} On average it runs the model over {:.0f} positions to get one token.",
                      describe_decoding(generation), ratio(generation.steady.lengths, generation.steady.decode_steps)),
          "Pass use_cache=True. A model that was trained with gradient checkpointing often has it off in its config."};
}

Explanation explain_generation_padding(const GenerationPadding& padding, const Report& report) {
  const GenerationReport& generation = report.generation.value();
  if (padding.is_in_answers) {
    return {
        std::format("Finished sequences wait for the longest, in {} of each batch.",
                    format_percent(generation.finished_share)),
        std::format("The mean answer has {:.0f} tokens and the longest {}. A batch is decoded until all have ended.",
                    ratio(generation.steady.tokens, generation.steady.sequences), generation.steady.longest),
        "Batch prompts whose answers have similar lengths, lower max_new_tokens, or use continuous batching "
        "(model.generate_batch)."};
  }
  return {std::format("{} of the prompts' tokens are padding.", format_percent(generation.prompt_padding_share)),
          std::format("Prefill takes {} of the time in generate, and computes padding like any token.",
                      format_percent(generation.prefill_share)),
          R"(Pad each batch only to its longest prompt (padding="longest"), and sort the prompts by length.)"};
}

std::optional<Explanation> explain_generation_work(const Finding& finding, const Report& report) {
  using enum GenerationWork::Part;
  const auto* work = finding.get_if<GenerationWork>();
  if (work == nullptr) return std::nullopt;
  const GenerationReport& generation = report.generation.value();
  const std::string share = format_percent(finding.share);
  const std::string decoding = generation.steady.decode_steps > 0 ? describe_decoding(generation) : "";
  switch (work->part) {
    case sampling:
      return {{std::format("Choosing the next token takes {} of the time.", share),
               decoding + " That much of it passes after the model has returned.",
               "Look at logits processors and stopping criteria. top_p sorts the whole vocabulary, and a "
               "repetition penalty or no_repeat_ngram_size reads every earlier token."}};
    case streamer:
      return {
          {std::format("The streamer takes {} of the time.", share),
           decoding + " generate calls the streamer for each token, and waits for it.",
           "Do the streamer's work on another thread, as TextIteratorStreamer allows, and decode only new tokens."}};
    case tokenizer:
      return {{std::format("Tokenizing takes {} of the time.", share),
               std::format("generate takes {}.", format_percent(generation.busy_share)),
               "Use a fast tokenizer, give it many texts in one call, and do not tokenize the same text twice."}};
    case model: break;
  }
  const bool is_prefill = generation.prefill_share > 0.5;
  return {
      {std::format("Generation is bound by the model: {} takes {} of the time.", is_prefill ? "prefill" : "decoding",
                   format_percent(generation.busy_share *
                                  (is_prefill ? generation.prefill_share : 1 - generation.prefill_share))),
       std::format("{}{}The first token takes {}.", decoding, decoding.empty() ? "" : " ",
                   format_milliseconds(generation.ttft_p50_ms.value_or(0)))}};
}

}  // namespace stallwatch
