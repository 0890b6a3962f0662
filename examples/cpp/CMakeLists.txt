cmake_minimum_required(VERSION 3.25)
project(fashion_mnist LANGUAGES CXX)

find_package(plait REQUIRED)

add_executable(fashion_mnist fashion_mnist.cpp)
target_link_libraries(fashion_mnist PRIVATE plait::plait)
