// Times PCL's global descriptors with the course's radii, on one thread.
//
//   pcl_driver esf|vfh|grsd sorted|unsorted FILE.pcd...
//
// For each file it prints the seconds from the loaded cloud to the descriptor, normals included.
#include <pcl/features/esf.h>
#include <pcl/features/grsd.h>
#include <pcl/features/normal_3d.h>
#include <pcl/features/vfh.h>
#include <pcl/filters/filter.h>
#include <pcl/io/pcd_io.h>

#include <chrono>
#include <functional>
#include <iostream>
#include <map>

using Xyz = pcl::PointXYZ;
using View = pcl::PointCloud<Xyz>::Ptr;

// PCL sorts each search's results by default, as the course software leaves it. None of these
// descriptors needs that, and without it they are several times as fast.
bool is_sorted = true;

// One search tree serves the normals and the descriptor.
template <class Estimation>
void with_normals(const View& view, double radius) {
  pcl::search::KdTree<Xyz>::Ptr tree(new pcl::search::KdTree<Xyz>(is_sorted));
  pcl::PointCloud<pcl::Normal>::Ptr normals(new pcl::PointCloud<pcl::Normal>);
  pcl::NormalEstimation<Xyz, pcl::Normal> surface;
  surface.setSearchMethod(tree);
  surface.setRadiusSearch(0.03);
  surface.setInputCloud(view);
  surface.compute(*normals);

  Estimation estimation;
  typename Estimation::PointCloudOut histogram;
  if (radius > 0) estimation.setRadiusSearch(radius);
  estimation.setSearchMethod(tree);
  estimation.setInputNormals(normals);
  estimation.setInputCloud(view);
  estimation.compute(histogram);
}

void esf(const View& view) {
  pcl::ESFEstimation<Xyz> estimation;
  pcl::PointCloud<pcl::ESFSignature640> histogram;
  estimation.setInputCloud(view);
  estimation.compute(histogram);
}

int main(int count, char** words) {
  using Grsd = pcl::GRSDEstimation<Xyz, pcl::Normal, pcl::GRSDSignature21>;
  const std::map<std::string, std::function<void(const View&)>> descriptors = {
      {"esf", esf},
      {"vfh", [](const View& view) { with_normals<pcl::VFHEstimation<Xyz, pcl::Normal>>(view, 0); }},
      {"grsd", [](const View& view) { with_normals<Grsd>(view, 0.05); }},
  };
  if (count < 4 || !descriptors.count(words[1])) {
    std::cerr << "usage: pcl_driver esf|vfh|grsd sorted|unsorted FILE.pcd...\n";
    return 2;
  }
  is_sorted = std::string(words[2]) == "sorted";
  for (const std::string& file : std::vector<std::string>(words + 3, words + count)) {
    View view(new pcl::PointCloud<Xyz>);
    if (pcl::io::loadPCDFile(file, *view) != 0) return 1;
    pcl::Indices finite;
    view->is_dense = false;  // or PCL would trust the file's word that it has no NaN
    pcl::removeNaNFromPointCloud(*view, *view, finite);

    const auto before = std::chrono::steady_clock::now();
    descriptors.at(words[1])(view);
    std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - before).count()
              << '\n';
  }
}
