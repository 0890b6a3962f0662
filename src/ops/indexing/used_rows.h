#pragma once

// The gradients of sparse embeddings. Each is an ordinary dense tensor, with a note of the rows
// outside which it is zero. Whoever knows of the note visits only those rows. Any other write
// voids it, so no result depends on who does.
//
// Filling a whole table with zeros would cost more than all the rest. So a gradient that is dropped
// goes back to its weight, and the next one clears only the rows of its note.

#include <memory>

#include "plait/tensor.h"

namespace plait {

class SpareGradients;

/// They live as long as the weight's storage.
std::weak_ptr<SpareGradients> spare_gradients_of(const Tensor& weight);

/// Whether a gradient that is made of these values can have a note. One that is traced, transformed
/// or differentiated cannot.
bool can_note_rows(const Tensor& values);

/// A matrix of zeros to note rows on.
Tensor blank_gradient(const std::weak_ptr<SpareGradients>& spares, const Dims& shape,
                      const TensorOptions& options);
/// Says that a `blank_gradient` is now zero outside `rows`, an int64 vector without repeats.
void note_rows(const Tensor& gradient, Tensor rows);

/// The rows of the gradient's note. Undefined if it has none, or a void one.
Tensor used_rows(const Tensor& gradient);

// These two keep the note. They do nothing and return false unless their operands have one.

bool add_used_rows(const Tensor& total, const Tensor& other);
bool clear_used_rows(const Tensor& gradient);

}  // namespace plait
