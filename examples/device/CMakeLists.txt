cmake_minimum_required(VERSION 3.25)
project(toy_device LANGUAGES CXX)

find_package(plait REQUIRED)

add_library(toy_device MODULE toy_device.cpp)
target_link_libraries(toy_device PRIVATE plait::plugin)
