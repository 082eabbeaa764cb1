// Classifies a folder of JPEG files with an ImageNet model: list, decode, resize, model, write.
#include <turbojpeg.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <stallwatch/model.hpp>
#include <stallwatch/pipeline.hpp>

namespace {

namespace fs = std::filesystem;

constexpr std::size_t kSide = 224;

struct Photo {
  fs::path path;
  std::size_t width = 0;
  std::size_t height = 0;
  std::vector<std::uint8_t> rgb;
};

struct Numbers {
  fs::path path;
  std::vector<float> values;
};

std::vector<fs::path> list_photos(const fs::path& folder) {
  std::vector<fs::path> paths;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    std::string ending = entry.path().extension();
    for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (ending == ".jpg" || ending == ".jpeg") paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

Photo decode(const fs::path& path) {
  std::string file(fs::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(file.data(), static_cast<std::streamsize>(file.size()));
  const auto* bytes = reinterpret_cast<const unsigned char*>(file.data());
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    if (status != 0) throw std::runtime_error(path.string() + ": " + tjGetErrorStr2(decoder.get()));
  };
  int width = 0;
  int height = 0;
  int unused = 0;
  check(tjDecompressHeader3(decoder.get(), bytes, file.size(), &width, &height, &unused, &unused));
  Photo photo{path, static_cast<std::size_t>(width), static_cast<std::size_t>(height), {}};
  photo.rgb.resize(3 * photo.width * photo.height);
  check(tjDecompress2(decoder.get(), bytes, file.size(), photo.rgb.data(), width, 0, height, TJPF_RGB, 0));
  return photo;
}

// Crops the center square, downsamples it by averaging, and normalizes each color plane as ImageNet models expect.
Numbers resize(const Photo& photo) {
  constexpr std::array kMean{123.675F, 116.28F, 103.53F};
  constexpr std::array kDeviation{58.395F, 57.12F, 57.375F};
  const std::size_t square = std::min(photo.width, photo.height);
  const auto covered = [&](std::size_t at, std::size_t length) {
    const std::size_t margin = (length - square) / 2;
    const std::size_t first = at * square / kSide;
    return std::pair{margin + first, margin + std::max((at + 1) * square / kSide, first + 1)};
  };
  std::vector<float> planes(3 * kSide * kSide);
  for (std::size_t pixel = 0; pixel < kSide * kSide; ++pixel) {
    const auto [top, bottom] = covered(pixel / kSide, photo.height);
    const auto [left, right] = covered(pixel % kSide, photo.width);
    for (std::size_t colour = 0; colour < 3; ++colour) {
      unsigned sum = 0;
      for (std::size_t y = top; y < bottom; ++y) {
        for (std::size_t x = left; x < right; ++x) sum += photo.rgb[(3 * ((y * photo.width) + x)) + colour];
      }
      const float mean = static_cast<float>(sum) / static_cast<float>((bottom - top) * (right - left));
      planes[(colour * kSide * kSide) + pixel] = (mean - kMean[colour]) / kDeviation[colour];
    }
  }
  return {photo.path, std::move(planes)};
}

void classify(const std::string& model_path, const fs::path& folder) {
  stallwatch::ModelOptions options;
  options.spin = false;  // the other stages need the cores between its runs
  const stallwatch::Model model(model_path, options);
  const std::vector<fs::path> paths = list_photos(folder);
  stallwatch::StageOptions large;  // a decoded photo takes megabytes
  large.capacity = 8;

  stallwatch::Pipeline pipeline;
  const auto listed = pipeline.source("list", [&, next = paths.begin()]() mutable {
    return next == paths.end() ? std::nullopt : std::optional(*next++);
  });
  const auto decoded = pipeline.stage("decode", listed, decode, large);
  const auto resized = pipeline.stage("resize", decoded, resize, large);
  const auto scored = pipeline.stage("model", resized, [&](const Numbers& image) {
    return Numbers{image.path, model.run({image.values, stallwatch::Shape{1, 3, kSide, kSide}})[0].floats()};
  });
  pipeline.sink("write", scored, [](const Numbers& scores) {
    const auto best = std::max_element(scores.values.begin(), scores.values.end());
    std::cout << best - scores.values.begin() << ' ' << std::quoted(scores.path.string()) << '\n';
  });
  std::cerr << to_string(pipeline.run());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("give a model and a folder of photos: classify resnet.onnx photos/");
  classify(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::cerr << "classify: " << error.what() << '\n';
  return 1;
}
