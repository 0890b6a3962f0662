#pragma once

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace plait {

/// The base of every exception that plait throws; RuntimeError in Python.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The next four become the Python exceptions of the same names.
class IndexError : public Error {
 public:
  using Error::Error;
};

class ValueError : public Error {
 public:
  using Error::Error;
};

class TypeError : public Error {
 public:
  using Error::Error;
};

class NotImplementedError : public Error {
 public:
  using Error::Error;
};

/// An allocation was refused. Nothing has changed, and the program can go on.
class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

/// A matrix is singular or not positive definite, or a factorization did not converge.
class LinAlgError : public Error {
 public:
  using Error::Error;
};

/// A device has no driver here, or its driver finds no hardware.
class UnavailableError : public Error {
 public:
  using Error::Error;
};

/// The operating system refused a file operation; the matching OSError in Python.
class FileError : public Error {
 public:
  FileError(std::error_code code, std::string path)
      : Error(code.message() + ": '" + path + "'"), code_(code), path_(std::move(path)) {}

  const std::error_code& code() const noexcept { return code_; }
  const std::string& path() const noexcept { return path_; }

 private:
  std::error_code code_;
  std::string path_;
};

}  // namespace plait
