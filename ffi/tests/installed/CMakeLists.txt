# A stranger's project. scripts/test-install.sh copies it elsewhere, and builds it against an install.

cmake_minimum_required(VERSION 3.18)
project(stranger LANGUAGES C CXX)
add_compile_options(-Wall -Wextra -Werror)

find_package(prefixfs ${WANTED_VERSION} REQUIRED)
add_executable(files_shared files.c)
target_link_libraries(files_shared PRIVATE prefixfs::prefixfs)
add_executable(files_static files.c)
target_link_libraries(files_static PRIVATE prefixfs::static)

if(WITH_ROCKSDB)
  find_package(prefixfs REQUIRED COMPONENTS rocksdb)
  add_executable(database database.cc)
  target_link_libraries(database PRIVATE prefixfs::rocksdb)
endif()
