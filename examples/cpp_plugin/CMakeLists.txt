cmake_minimum_required(VERSION 3.19)
project(cpp_plugin CXX)

find_package(tch_neighbors 0.1 REQUIRED)

add_library(pair_style SHARED pair_style.cpp)
target_link_libraries(pair_style PRIVATE tch_neighbors::tch_neighbors)

add_executable(engine engine.cpp)
target_link_libraries(engine PRIVATE pair_style)
target_compile_features(engine PRIVATE cxx_std_20)
