cmake_minimum_required(VERSION 3.19)
project(consumers CXX)

find_package(tch_neighbors REQUIRED)

add_executable(calls calls.cpp)
target_link_libraries(calls PRIVATE tch_neighbors::tch_neighbors)

add_executable(my_program manual.cpp)
target_link_libraries(my_program PRIVATE tch_neighbors::tch_neighbors)

# Like a program that only loads a model, this one names no symbol of the library.
file(CONFIGURE OUTPUT silent.cpp CONTENT "int main() {}")
add_executable(silent "${CMAKE_CURRENT_BINARY_DIR}/silent.cpp")
target_link_options(silent PRIVATE LINKER:--as-needed)
target_link_libraries(silent PRIVATE tch_neighbors::tch_neighbors)
