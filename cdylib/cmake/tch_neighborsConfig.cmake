# find_package(tch_neighbors) gives one target, tch_neighbors::tch_neighbors: the header, the library
# and the libtorch that it is used with. It sets TCH_NEIGHBORS_TORCH to that libtorch's folder.
#
# Torch's own package is not needed. With a CUDA build of torch it would ask for a CUDA toolkit.

if(CMAKE_VERSION VERSION_LESS 3.19)
  message(FATAL_ERROR "tch_neighbors needs CMake 3.19 or later")
endif()

macro(_tch_neighbors_refuse reason)
  set(tch_neighbors_NOT_FOUND_MESSAGE "${reason}" PARENT_SCOPE)
  set(tch_neighbors_FOUND FALSE PARENT_SCOPE)
  return()
endmacro()

function(_tch_neighbors_import)
  get_filename_component(package "${CMAKE_CURRENT_FUNCTION_LIST_DIR}" DIRECTORY)

  # A libtorch that the project has chosen comes first, and the torch beside a Python package last.
  set(header include/torch/csrc/api/include/torch/version.h)
  if(NOT TCH_NEIGHBORS_TORCH)
    set(prefixes ${CMAKE_PREFIX_PATH})
    list(TRANSFORM prefixes REPLACE "/share/cmake/?$" "")
    foreach(folder IN ITEMS ${TORCH_INSTALL_PREFIX} $ENV{LIBTORCH} ${prefixes} "${package}/../torch")
      if(EXISTS "${folder}/${header}")
        get_filename_component(TCH_NEIGHBORS_TORCH "${folder}" ABSOLUTE)
        break()
      endif()
    endforeach()
  endif()
  set(torch "${TCH_NEIGHBORS_TORCH}")
  if(NOT torch OR NOT EXISTS "${torch}/${header}")
    _tch_neighbors_refuse("No libtorch was found. Set TCH_NEIGHBORS_TORCH to its folder, or to <site-packages>/torch.")
  endif()
  if(EXISTS "${torch}/include/torch/headeronly/version.h")
    set(header include/torch/headeronly/version.h)
  endif()
  file(STRINGS "${torch}/${header}" numbers REGEX "^#define TORCH_VERSION_M(AJ|IN)OR")
  list(TRANSFORM numbers REPLACE ".* " "")
  list(JOIN numbers "." release)
  set(has_cuda FALSE)
  if(EXISTS "${torch}/lib/libtorch_cuda.so")
    set(has_cuda TRUE)
  endif()

  # Each build of the library serves one release of torch, which its record names.
  string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${package}")
  file(GLOB_RECURSE records "${pattern}/build.json")
  set(served "")
  set(build "")
  foreach(record IN LISTS records)
    file(READ "${record}" facts)
    string(JSON built_for GET "${facts}" torch)
    string(JSON cuda GET "${facts}" cuda)
    string(REGEX MATCH "^[0-9]+\\.[0-9]+" built_for "${built_for}")
    if(cuda AND NOT has_cuda)
      string(APPEND built_for " with CUDA")
    endif()
    list(APPEND served "${built_for}")
    if(built_for STREQUAL release)
      get_filename_component(build "${record}" DIRECTORY)
    endif()
  endforeach()
  if(NOT build)
    list(JOIN served ", " served)
    _tch_neighbors_refuse("It was built for libtorch ${served}, but ${torch} is ${release}. Set TCH_NEIGHBORS_TORCH to the right one, or build tch_neighbors for this one.")
  endif()

  set(include "${package}/include")
  if(NOT EXISTS "${include}")
    # The package is <prefix>/lib/tch_neighbors.
    get_filename_component(include "${package}/../../include" ABSOLUTE)
  endif()
  # A package's compiled code needs libtorch.so, and finds it only if it is loaded already.
  set(libraries "${build}/libtch_neighbors.so" "${torch}/lib/libtorch.so" "${torch}/lib/libtorch_cpu.so" "${torch}/lib/libc10.so")
  if(has_cuda)
    list(APPEND libraries "${torch}/lib/libtorch_cuda.so" "${torch}/lib/libc10_cuda.so")
  endif()
  list(JOIN libraries "\" \"" quoted)

  # A program that only loads a model names no symbol of ours, nor of libtorch_cuda, and the linker
  # would drop both.
  add_library(tch_neighbors::tch_neighbors INTERFACE IMPORTED)
  set_target_properties(tch_neighbors::tch_neighbors PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${include};${torch}/include;${torch}/include/torch/csrc/api/include"
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_LINK_LIBRARIES "-Wl,--push-state,--no-as-needed \"${quoted}\" -Wl,--pop-state"
    INTERFACE_LINK_OPTIONS "LINKER:-rpath,${build};LINKER:-rpath,${torch}/lib")
  set(TCH_NEIGHBORS_TORCH "${torch}" PARENT_SCOPE)
endfunction()

if(NOT TARGET tch_neighbors::tch_neighbors)
  _tch_neighbors_import()
endif()
