cmake_minimum_required(VERSION 3.18...3.31)
project(cfa LANGUAGES NONE)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(FATAL_ERROR
    "CFA needs a C++ compiler to build its geometry kernels, and found none.\n"
    "  Debian, Ubuntu:  sudo apt install g++\n"
    "  macOS:           xcode-select --install\n"
    "  Windows:         Visual Studio Build Tools, 'Desktop development with C++'\n"
    "  conda:           conda env create -f environment.yml")
endif()
enable_language(CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_cpu NOMINSIZE kernels/cpu.cpp)

if(MSVC)
  target_compile_options(_cpu PRIVATE /utf-8)
else()
  # Fused multiply-adds would make cross(a, a) differ from 0, and one machine from another.
  target_compile_options(_cpu PRIVATE -ffp-contract=off -fno-trapping-math -fopenmp-simd)
endif()

find_package(Threads REQUIRED)
target_link_libraries(_cpu PRIVATE Threads::Threads)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  find_package(OpenMP REQUIRED)
  target_link_libraries(_cpu PRIVATE OpenMP::OpenMP_CXX)
endif()

install(TARGETS _cpu LIBRARY DESTINATION cfa_core)
# An editable install reads these from the checkout; see cfa_core.files.bundled.
if(NOT SKBUILD_STATE STREQUAL "editable")
  install(DIRECTORY kernels notebooks DESTINATION cfa_core/bundled
          PATTERN ".ipynb_checkpoints" EXCLUDE PATTERN "__pycache__" EXCLUDE)
  install(DIRECTORY reports DESTINATION cfa_core/bundled
          FILES_MATCHING PATTERN "run.json" PATTERN "local" EXCLUDE)
endif()
