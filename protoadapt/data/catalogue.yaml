# One entry a data set; `catalogue.Dataset` describes the fields.
#
# A source's `check` is one of:
#   md5:, sha256:  the file's hash
#   git:           its git blob id
#   images:        a digest of the images in an archive, for archives that are not byte-stable
#   count:         the number of images in a whole archive, where no checksum is published
# A source with neither `url` nor `page` is no longer online, and serves those who have a copy.

digits:
  title: Digits
  kind: digits
  domains: {printed: P, handwritten: H}
  flip: false
  splits:
    partial: {shared: 4, source_only: 6}
    open: {shared: 4, target_only: ["7", "8", "9"]}
    universal: {shared: 4, source_only: 3, target_only: 3}

office_caltech10:
  title: Office-Caltech10
  kind: images
  domains: &office_caltech_domains {caltech: C, amazon: A, dslr: D, webcam: W}
  folders: {Caltech: caltech}
  parts:
    - domains: [caltech, amazon, dslr, webcam]
      sources:
        - file: office_caltech10.tar.gz
          url: https://github.com/ChristophRaab/Office_Caltech_DA_Dataset/archive/91ad5c3f5b7b205083692e2aa62630692596cb1a.tar.gz
          check: images:887f9eb2cc27cc932547bec97866c8873649d578c04d56d8b8d1b078a045399a
  splits:  # our own: neither paper splits this set
    open: {shared: 5, target_only: 5}
    universal: {shared: 4, source_only: 3, target_only: 3}

office_caltech10_decaf6:
  title: Office-Caltech10, DeCAF6
  kind: features
  backbone: published DeCAF6
  domains: *office_caltech_domains
  first_label: 1
  classes: &office_caltech_classes
    [backpack, bike, calculator, headphones, keyboard, laptop_computer, monitor, mouse, mug, projector]
  parts:
    - domains: [caltech]
      sources:
        - file: caltech_decaf.mat
          url: https://raw.githubusercontent.com/zzf495/SCSL/a8c5c28d85563fc73c0e3431a089c5396a56bf99/data/caltech_decaf.mat
          check: git:0cbd7bfef812fc7d8275f1874eac53d6e703e27e
    - domains: [amazon]
      sources:
        - file: amazon_decaf.mat
          url: https://raw.githubusercontent.com/zzf495/SCSL/a8c5c28d85563fc73c0e3431a089c5396a56bf99/data/amazon_decaf.mat
          check: git:79a03a3befed86b5c02b8796a9054e7f9fd07af8
    - domains: [dslr]
      sources:
        - file: dslr_decaf.mat
          url: https://raw.githubusercontent.com/zzf495/SCSL/a8c5c28d85563fc73c0e3431a089c5396a56bf99/data/dslr_decaf.mat
          check: git:17056093870aa4613eb9be2e2304deedaca721b2
    - domains: [webcam]
      sources:
        - file: webcam_decaf.mat
          url: https://raw.githubusercontent.com/zzf495/SCSL/a8c5c28d85563fc73c0e3431a089c5396a56bf99/data/webcam_decaf.mat
          check: git:8a97157cd79b2dc35d998ad332cdd34f4f856d14

office_caltech10_surf:
  title: Office-Caltech10, SURF
  kind: features
  backbone: published SURF
  histograms: true
  domains: *office_caltech_domains
  first_label: 1
  classes: *office_caltech_classes
  parts:
    - domains: [caltech]
      sources:
        - file: Caltech10_SURF_L10.mat
          url: https://raw.githubusercontent.com/viggin/domain-adaptation-toolbox/2a991816a0ac39043b526c2b0cbe01bc844d8890/ToRelease_GFK/data/Caltech10_SURF_L10.mat
          check: git:c722e73ad53f8480bdf8bfe8447c4c91b82752fb
    - domains: [amazon]
      sources:
        - file: amazon_SURF_L10.mat
          url: https://raw.githubusercontent.com/viggin/domain-adaptation-toolbox/2a991816a0ac39043b526c2b0cbe01bc844d8890/ToRelease_GFK/data/amazon_SURF_L10.mat
          check: git:f7b9f80031fca5169388f05346ba7ac279280968
    - domains: [dslr]
      sources:
        - file: dslr_SURF_L10.mat
          url: https://raw.githubusercontent.com/viggin/domain-adaptation-toolbox/2a991816a0ac39043b526c2b0cbe01bc844d8890/ToRelease_GFK/data/dslr_SURF_L10.mat
          check: git:944902f10891e355beed167f54d14c345453e38b
    - domains: [webcam]
      sources:
        - file: webcam_SURF_L10.mat
          url: https://raw.githubusercontent.com/viggin/domain-adaptation-toolbox/2a991816a0ac39043b526c2b0cbe01bc844d8890/ToRelease_GFK/data/webcam_SURF_L10.mat
          check: git:81bb7794911595f6c452b9ae7749fb5c4fba57b4

imageclef:
  title: ImageCLEF-DA
  kind: features
  backbone: published ResNet50
  domains: {caltech: C, imagenet: I, pascal: P}
  classes: [airplane, bike, bird, boat, bottle, bus, car, dog, horse, monitor, motorbike, people]
  parts:
    - domains: [caltech]
      sources:
        - file: imageclef-c-resnet50-noft.mat
          url: https://raw.githubusercontent.com/yuntaodu/CDEM/dffff61511c39b7315cc995798318c2fd60afa14/data/image_CLEF/imageclef-c-resnet50-noft.mat
          check: git:1efd7571cac1494abf98ca07f2b9c03a16e44dd5
    - domains: [imagenet]
      sources:
        - file: imageclef-i-resnet50-noft.mat
          url: https://raw.githubusercontent.com/yuntaodu/CDEM/dffff61511c39b7315cc995798318c2fd60afa14/data/image_CLEF/imageclef-i-resnet50-noft.mat
          check: git:70f3893e19e35d1bf0adc95dd8dad1f8f2f3d246
    - domains: [pascal]
      sources:
        - file: imageclef-p-resnet50-noft.mat
          url: https://raw.githubusercontent.com/yuntaodu/CDEM/dffff61511c39b7315cc995798318c2fd60afa14/data/image_CLEF/imageclef-p-resnet50-noft.mat
          check: git:31e0f7bf95a3692e108671dbc9f1c24cc8618e2c

office31:
  title: Office-31
  kind: images
  domains: {amazon: A, dslr: D, webcam: W}
  parts:
    - domains: [amazon, dslr, webcam]
      sources:
        - file: office31.tar.gz
          url: https://github.com/syorami/DDC-transfer-learning/archive/9090f7fdd7c149c6158c5145b516abee97bb0944.tar.gz
          check: images:333d50c3be4a28c608df5f01565735cb83c61696f3bc6509aee485ee18e7ebc7
        - file: office31.tar.gz
          check: md5:89818e596f3cdda1d56da0f077435faa
  splits:
    partial:
      shared: &office_shared
        [back_pack, bike, calculator, headphones, keyboard, laptop_computer, monitor, mouse, mug, projector]
      source_only: 21
    open:
      shared: *office_shared
      target_only: &office_new
        [pen, phone, printer, punchers, ring_binder, ruler, scissors, speaker, stapler, tape_dispenser, trash_can]
    universal: {shared: *office_shared, source_only: 10, target_only: *office_new}

office_home:
  title: Office-Home
  kind: images
  domains: &office_home_domains {art: Ar, clipart: Cl, product: Pr, real: Re}
  folders: {Art: art, Clipart: clipart, Product: product, Real World: real}
  parts:
    - domains: [art, clipart, product, real]
      sources:
        - file: office_home.tar.gz
          check: md5:52d6039512434aa561d66de9c10828c3
        - file: OfficeHomeDataset_10072016.zip
          page: https://www.hemanthdv.org/officeHomeDataset.html
          check: count:15588
      shards:
        - file: office_home-0.parquet
          url: https://huggingface.co/datasets/flwrlabs/office-home/resolve/2a083645e3177afbd91ba4fa2651238f8994d335/data/train-00000-of-00003.parquet
          check: sha256:a2519afebd495007309a3b8252a8f1eb8b1075c74a5e423fea54d24487e1edb1
        - file: office_home-1.parquet
          url: https://huggingface.co/datasets/flwrlabs/office-home/resolve/2a083645e3177afbd91ba4fa2651238f8994d335/data/train-00001-of-00003.parquet
          check: sha256:8ce4a279c2fdf36ce3b84f3b00831c54ccc98dc0b4317af4891a819f6d66aab1
        - file: office_home-2.parquet
          url: https://huggingface.co/datasets/flwrlabs/office-home/resolve/2a083645e3177afbd91ba4fa2651238f8994d335/data/train-00002-of-00003.parquet
          check: sha256:76eacc8b09fcf352e163a781c71460477462d246f842839bc977539444623330
  splits: &office_home_splits
    open: {shared: 25, target_only: 40}
    universal: {shared: 10, source_only: 5, target_only: 50}

office_home_resnet50:
  title: Office-Home, published ResNet50
  kind: features
  backbone: published ResNet50
  domains: *office_home_domains
  splits: *office_home_splits
  classes: [
    Alarm_Clock, Backpack, Batteries, Bed, Bike, Bottle, Bucket, Calculator, Calendar, Candles, Chair,
    Clipboards, Computer, Couch, Curtains, Desk_Lamp, Drill, Eraser, Exit_Sign, Fan, File_Cabinet,
    Flipflops, Flowers, Folder, Fork, Glasses, Hammer, Helmet, Kettle, Keyboard, Knives, Lamp_Shade, Laptop,
    Marker, Monitor, Mop, Mouse, Mug, Notebook, Oven, Pan, Paper_Clip, Pen, Pencil, Postit_Notes, Printer,
    Push_Pin, Radio, Refrigerator, Ruler, Scissors, Screwdriver, Shelf, Sink, Sneakers, Soda, Speaker,
    Spoon, Table, Telephone, ToothBrush, Toys, Trash_Can, TV, Webcam]
  parts:
    - domains: [art]
      sources:
        - file: OfficeHome-Art-resnet50-noft.mat
          url: https://raw.githubusercontent.com/tanyapole/reproduce-OSLPP/241d6eae2a19b781c3a6d5091f1b3f650b4bfcc0/mats/OfficeHome-Art-resnet50-noft.mat
          check: git:cfbee0c0b71ccb5a1288a18e930e5c6fe7ed0c2e
    - domains: [clipart]
      sources:
        - file: OfficeHome-Clipart-resnet50-noft.mat
          url: https://raw.githubusercontent.com/tanyapole/reproduce-OSLPP/241d6eae2a19b781c3a6d5091f1b3f650b4bfcc0/mats/OfficeHome-Clipart-resnet50-noft.mat
          check: git:d7b4c711093d335b680f2a4be123f11debdd6524
    - domains: [product]
      sources:
        - file: OfficeHome-Product-resnet50-noft.mat
          url: https://raw.githubusercontent.com/tanyapole/reproduce-OSLPP/241d6eae2a19b781c3a6d5091f1b3f650b4bfcc0/mats/OfficeHome-Product-resnet50-noft.mat
          check: git:e18260160d2587901e89b8686bd0af47e88bfbbf
    - domains: [real]
      sources:
        - file: OfficeHome-RealWorld-resnet50-noft.mat
          url: https://raw.githubusercontent.com/tanyapole/reproduce-OSLPP/241d6eae2a19b781c3a6d5091f1b3f650b4bfcc0/mats/OfficeHome-RealWorld-resnet50-noft.mat
          check: git:bf5500b2275c63053a2ec704952c6cd338c04eb4

visda:
  title: VisDA-2017
  kind: images
  large: true
  domains: {train: Syn, validation: Real}
  tasks: [[train, validation]]
  parts:
    - domains: [train]
      sources:
        - {file: train.tar, url: "http://csr.bu.edu/ftp/visda17/clf/train.tar", check: "count:152397"}
    - domains: [validation]
      sources:
        - {file: validation.tar, url: "http://csr.bu.edu/ftp/visda17/clf/validation.tar", check: "count:55388"}
  splits:
    open: {shared: [bicycle, bus, car, motorcycle, train, truck], target_only: 6}
    universal: {shared: 6, source_only: 3, target_only: 3}
