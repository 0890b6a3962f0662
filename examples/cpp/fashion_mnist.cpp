// Trains the CNN of `python -m plait.demo` on Fashion-MNIST, with no Python in the process.
//
//   fashion_mnist [FOLDER [EPOCHS [CHECKPOINT]]]

#include <plait/plait.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

namespace data = plait::data;
namespace nn = plait::nn;
using plait::DType;
using plait::Tensor;

constexpr int64_t kBatchSize = 128;
constexpr double kPeakLearningRate = 3e-3;
constexpr double kWarmUp = 0.15;

Tensor read(const std::filesystem::path& folder, const std::string& name) {
  const bool is_unzipped = std::filesystem::exists(folder / name);
  return data::read_idx(folder / (is_unzipped ? name : name + ".gz"));
}

/// Images of shape (N, 1, 28, 28) and their labels. `split` is "train" or "t10k".
std::vector<Tensor> load(const std::filesystem::path& folder, const std::string& split) {
  return {read(folder, split + "-images-idx3-ubyte").unsqueeze(1),
          read(folder, split + "-labels-idx1-ubyte").to(DType::Int64)};
}

/// Takes out the training set's mean and deviation.
Tensor standardize(const Tensor& images) { return (images.to(DType::Float32) - 72.9) / 90.0; }

nn::Sequential conv_bn(int64_t in_channels, int64_t out_channels) {
  return nn::Sequential(nn::Conv2d(in_channels, out_channels, 3, {.padding = 1, .bias = false}),
                        nn::BatchNorm2d(out_channels));
}

nn::Sequential make_model() {
  return nn::Sequential(conv_bn(1, 32), nn::ReLU(), nn::MaxPool2d(2),   //
                        conv_bn(32, 64), nn::ReLU(), nn::MaxPool2d(2),  //
                        nn::Flatten(), nn::Linear(int64_t{64} * 7 * 7, 128), nn::ReLU(),
                        nn::Linear(128, 10));
}

/// Rises in a line through the warm-up, then falls in a line to zero at a progress of 1.
double learning_rate(double progress) {
  return kPeakLearningRate * std::min(progress / kWarmUp, (1 - progress) / (1 - kWarmUp));
}

void train(nn::Layer& model, plait::optim::AdamW& optimizer, const data::DataLoader& loader,
           int epochs) {
  const auto batches = static_cast<double>(loader.size());
  double step = 0;
  model.train();
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    double total_loss = 0;
    for (const std::vector<Tensor>& batch : loader) {
      optimizer.options().lr = learning_rate((step++ + 0.5) / (epochs * batches));
      optimizer.zero_grad();
      const Tensor loss = plait::cross_entropy(model(standardize(batch[0])), batch[1]);
      loss.backward();
      optimizer.step();
      total_loss += loss.item<double>();
    }
    std::printf("Epoch %d/%d: mean loss %.3f\n", epoch, epochs, total_loss / batches);
    std::fflush(stdout);
  }
}

double accuracy(nn::Layer& model, const data::DataLoader& loader) {
  const plait::NoGrad no_grad;
  model.eval();
  std::vector<Tensor> hits;
  for (const std::vector<Tensor>& batch : loader) {
    hits.push_back(model(standardize(batch[0])).argmax(1) == batch[1]);
  }
  return plait::cat(hits).to(DType::Float32).mean().item<double>();
}

void run(const std::vector<std::string>& arguments) {
  const auto argument = [&](size_t index, const char* fallback) {
    return index < arguments.size() ? arguments[index] : fallback;
  };
  const std::string folder = argument(0, "/usr/share/datasets/fashion-mnist");
  const int epochs = std::atoi(argument(1, "3").c_str());
  const std::string checkpoint = argument(2, "checkpoint.safetensors");
  if (epochs < 1 || arguments.size() > 3) {
    throw std::invalid_argument("expected [FOLDER [EPOCHS [CHECKPOINT]]], with at least 1 epoch");
  }
  const data::DataLoader train_set(load(folder, "train"),
                                   {.batch_size = kBatchSize, .shuffle = true});
  const data::DataLoader test_set(load(folder, "t10k"), {.batch_size = kBatchSize});

  plait::manual_seed(0);
  nn::Sequential model = make_model();
  plait::optim::AdamW optimizer(model.parameters(), {.weight_decay = 0.05});
  const auto start = std::chrono::steady_clock::now();
  train(model, optimizer, train_set, epochs);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::printf("Test accuracy: %.2f%% after %.0f s of training\n", 100 * accuracy(model, test_set),
              elapsed.count());

  plait::save(
      plait::Checkpoint::Dict{{"model", model.state_dict()}, {"optimizer", optimizer.state_dict()}},
      checkpoint);
  std::printf("Checkpoint:    %s\n", checkpoint.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run({argv + 1, argv + argc});
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "fashion_mnist: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
