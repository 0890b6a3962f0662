#include <gtest/gtest.h>
#include <png.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <vector>

#include "plait/plait.h"
#include "plait/vision/loader.h"

namespace plait::vision {
namespace {

namespace fs = std::filesystem;

constexpr int kSide = 8;

/// Five images in two classes. Image `n` has red `n`, green by column and blue by row.
class ImageLoaderTest : public testing::Test {
 protected:
  void SetUp() override {
    for (int n = 0; n < 5; ++n) {
      const fs::path folder = root / (n < 3 ? "cat" : "dog");
      fs::create_directories(folder);
      std::vector<uint8_t> pixels;
      for (int i = 0; i < kSide * kSide; ++i) {
        for (const int value : {n, i % kSide, i / kSide}) pixels.push_back(value);
      }
      png_image image{};
      image.version = PNG_IMAGE_VERSION;
      image.width = image.height = kSide;
      image.format = PNG_FORMAT_RGB;
      const fs::path path = folder / (std::to_string(n) + ".png");
      ASSERT_NE(png_image_write_to_file(&image, path.c_str(), 0, pixels.data(), 0, nullptr), 0);
    }
    fs::create_directories(root / ".hidden");
  }
  void TearDown() override { fs::remove_all(root); }

  fs::path root = fs::path(testing::TempDir()) / ("plait-images-" + std::to_string(getpid()));
};

std::vector<int64_t> values(const Tensor& tensor) {
  return tensor.to(DType::Int64).to_vector<int64_t>();
}

TEST_F(ImageLoaderTest, SixteenBitsAreReadWhole) {
  const std::vector<uint16_t> pixels = {0, 300, 65535};
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = 3;
  image.height = 1;
  image.format = PNG_FORMAT_LINEAR_Y;
  const fs::path path = root / "deep.png";
  ASSERT_NE(png_image_write_to_file(&image, path.c_str(), 0, pixels.data(), 0, nullptr), 0);
  EXPECT_EQ(read_image(path).to_vector<uint16_t>(), pixels);
  EXPECT_EQ(read_image(path, ImageReadMode::Rgb)[2].to_vector<uint16_t>(), pixels);
}

TEST_F(ImageLoaderTest, CropsFlipsAndLabels) {
  const ImageFolder folder(root);
  EXPECT_EQ(folder.classes, (std::vector<std::string>{"cat", "dog"}));
  const ImageLoader loader(folder.samples,
                           {.transforms = {CenterCrop{{1, 2}}, RandomHorizontalFlip{1}},
                            .normalize = std::nullopt,
                            .batch_size = 4});
  ASSERT_EQ(loader.size(), 2);
  auto pass = loader.begin();
  EXPECT_EQ(values((*pass).labels), (std::vector<int64_t>{0, 0, 0, 1}));
  EXPECT_EQ(values((*++pass).images), (std::vector<int64_t>{4, 4, 4, 3, 4, 4}));
  EXPECT_TRUE(++pass == loader.end());
}

TEST_F(ImageLoaderTest, BatchesDependOnTheSeedAndNotOnTheThreads) {
  const auto run = [&](uint64_t seed, int64_t threads) {
    const ImageLoader loader(ImageFolder(root).samples, {.transforms = {RandomResizedCrop{{5, 5}}},
                                                         .normalize = Normalize{{0.5F}, {0.25F}},
                                                         .batch_size = 2,
                                                         .shuffle = true,
                                                         .drop_last = true,
                                                         .threads = threads,
                                                         .generator = Generator(seed)});
    std::vector<std::vector<float>> batches;
    for (const auto& [images, labels] : loader) batches.push_back(images.to_vector<float>());
    return batches;
  };
  EXPECT_EQ(run(1, 1).size(), 2U);
  EXPECT_EQ(run(1, 1), run(1, 3));
  EXPECT_NE(run(1, 1), run(2, 1));
}

TEST_F(ImageLoaderTest, NamesABadFileAndGoesOn) {
  fs::resize_file(root / "cat/0.png", 50);
  const ImageLoader loader(ImageFolder(root).samples, {.batch_size = 3});
  auto pass = loader.begin();
  try {
    *pass;
    ADD_FAILURE() << "a truncated file was accepted";
  } catch (const ImageError& error) {
    EXPECT_NE(std::string(error.what()).find("0.png"), std::string::npos) << error.what();
  }
  EXPECT_EQ((*++pass).images.shape(), (Dims{2, 3, kSide, kSide}));
  EXPECT_THROW(read_image(root / "dog/3.png", ImageReadMode::Rgb, {.max_pixels = 63}), ValueError);
  EXPECT_THROW(ImageLoader({}, {.transforms = {CenterCrop{{0, 1}}}}), ValueError);
}

}  // namespace
}  // namespace plait::vision
