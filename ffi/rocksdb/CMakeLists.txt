cmake_minimum_required(VERSION 3.18)

# Inside RocksDB's own build, which reads the sources and the library from prefixfs.mk.
if(ROCKSDB_PLUGINS AND CMAKE_PROJECT_NAME STREQUAL "rocksdb")
  set(prefixfs_INCLUDE_PATHS "${CMAKE_CURRENT_SOURCE_DIR}/include" PARENT_SCOPE)
  set(prefixfs_HEADERS include/prefixfs_rocksdb.h include/prefixfs_rocksdb_c.h PARENT_SCOPE)
  return()
endif()

file(STRINGS ../../Cargo.toml version_line REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(prefixfs_rocksdb VERSION ${version} LANGUAGES C CXX)

set(PREFIXFS_LIB_DIR "${PROJECT_SOURCE_DIR}/../../build/lib" CACHE PATH "Where libprefixfs.so is")
set(ROCKSDB_PREFIX "" CACHE PATH "Where RocksDB is installed; empty to search the system")
option(BUILD_TESTING "Build the tests" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
add_compile_options(-Wall -Wextra -Werror)
find_package(Threads REQUIRED)

if(NOT EXISTS "${PREFIXFS_LIB_DIR}/libprefixfs.so")
  message(FATAL_ERROR "${PREFIXFS_LIB_DIR} has no libprefixfs.so: run `make lib`, or set PREFIXFS_LIB_DIR")
endif()
add_library(prefixfs_c INTERFACE)
target_include_directories(prefixfs_c INTERFACE "${PROJECT_SOURCE_DIR}/../include")
target_link_libraries(prefixfs_c INTERFACE "${PREFIXFS_LIB_DIR}/libprefixfs.so")

# RocksDB's CMake package would ask for the headers of every compression library, which a shared
# library does not need.
if(NOT ROCKSDB_PREFIX STREQUAL "${ROCKSDB_SEARCHED_PREFIX}")
  unset(ROCKSDB_INCLUDE_DIR CACHE)
  unset(ROCKSDB_LIBRARY CACHE)
  set(ROCKSDB_SEARCHED_PREFIX "${ROCKSDB_PREFIX}" CACHE INTERNAL "")
endif()
if(ROCKSDB_PREFIX)
  set(search PATHS "${ROCKSDB_PREFIX}" NO_DEFAULT_PATH)
endif()
find_path(ROCKSDB_INCLUDE_DIR rocksdb/file_system.h ${search} PATH_SUFFIXES include)
find_library(ROCKSDB_LIBRARY librocksdb.so ${search}
             PATH_SUFFIXES lib lib64 "lib/${CMAKE_LIBRARY_ARCHITECTURE}")
if(NOT ROCKSDB_INCLUDE_DIR OR NOT ROCKSDB_LIBRARY)
  message(FATAL_ERROR "RocksDB's headers and librocksdb.so were not found: set ROCKSDB_PREFIX")
endif()
get_filename_component(ROCKSDB_LIB_DIR "${ROCKSDB_LIBRARY}" DIRECTORY)
add_library(prefixfs_engine INTERFACE)
target_include_directories(prefixfs_engine SYSTEM INTERFACE "${ROCKSDB_INCLUDE_DIR}")
target_link_libraries(prefixfs_engine INTERFACE "${ROCKSDB_LIBRARY}" Threads::Threads)
# A RocksDB from conda brings a newer C++ library than the compiler's, and needs it.
if(EXISTS "${ROCKSDB_LIB_DIR}/libstdc++.so")
  target_link_libraries(prefixfs_engine INTERFACE "${ROCKSDB_LIB_DIR}/libstdc++.so")
endif()

file(STRINGS prefixfs.mk sources_line REGEX "^prefixfs_SOURCES = ")
string(REGEX MATCHALL "src/[^ ]+" sources "${sources_line}")
add_library(prefixfs_rocksdb SHARED ${sources})
target_include_directories(prefixfs_rocksdb PUBLIC include)
target_link_libraries(prefixfs_rocksdb PUBLIC prefixfs_engine prefixfs_c)
target_compile_definitions(prefixfs_rocksdb PRIVATE PREFIXFS_ROCKSDB_REGISTER_ON_LOAD)
# nodelete: RocksDB's registry keeps pointers into this library.
target_link_options(prefixfs_rocksdb PRIVATE
  "LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/exports.map" LINKER:--no-undefined
  LINKER:-z,nodelete)
set_target_properties(prefixfs_rocksdb PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  CXX_VISIBILITY_PRESET hidden
  LINK_DEPENDS "${PROJECT_SOURCE_DIR}/src/exports.map"
  # Most of the time goes into RocksDB's headers, so they are read once.
  UNITY_BUILD ON
  UNITY_BUILD_BATCH_SIZE 0
  INSTALL_RPATH "$ORIGIN")
if(NOT ROCKSDB_LIB_DIR IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
  set_property(TARGET prefixfs_rocksdb APPEND PROPERTY INSTALL_RPATH "${ROCKSDB_LIB_DIR}")
endif()

add_library(prefixfs_workload STATIC EXCLUDE_FROM_ALL demo/workload.cc)
target_include_directories(prefixfs_workload PUBLIC demo)
target_link_libraries(prefixfs_workload PUBLIC prefixfs_engine)

add_executable(prefixfs_demo demo/main.cc)
target_link_libraries(prefixfs_demo PRIVATE prefixfs_rocksdb prefixfs_workload)
# It only drives the others, and compiles much sooner this way.
target_compile_options(prefixfs_demo PRIVATE -O0)

install(TARGETS prefixfs_rocksdb LIBRARY DESTINATION lib)
install(FILES include/prefixfs_rocksdb.h include/prefixfs_rocksdb_c.h DESTINATION include)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
